"""The keys of the policy's clients: from the environment, or from files that may change while the proxy runs."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from trimproxy.policy.admin import key_from
from trimproxy.policy.schema import Client
from trimproxy.refusal import SetupError

LONGEST_KEY_BYTES = 1 << 14
DISABLED = ""  # No caller's key is empty, so none matches this one.


def keys_of(clients: Mapping[str, Client]) -> tuple[dict[str, str], list[str]]:
    """Returns each client's key, and why any is disabled. Raises SetupError for a mistake in the environment.

    A bad file disables only its own client, so that it can never hold up the withdrawal of another's key.
    """
    keys = {name: key_from(own.key_env, f"clients.{name}.key_env") for name, own in clients.items() if own.key_env}
    if len(set(keys.values())) < len(keys):
        raise SetupError("clients: two of them have the same key. Give each its own.")
    causes: dict[str, str] = {}
    files = {name: Path(own.key_file) for name, own in clients.items() if own.key_file}
    for name, file in files.items():
        try:
            keys[name] = _key_in(file)
        except SetupError as error:
            causes[name] = str(error)
    holders = Counter(keys.values())
    for name, file in files.items():
        if name in keys and holders[keys[name]] > 1:
            causes[name] = f"{file} holds another client's key. Give each its own."
    notes = [f"The client {name} is disabled: {cause}" for name, cause in causes.items()]
    return keys | dict.fromkeys(causes, DISABLED), notes


def _key_in(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            data = opened.read(LONGEST_KEY_BYTES + 1)
    except OSError as error:
        raise SetupError(f"cannot read {file}: {error.strerror}.") from None
    key = data.decode(json.detect_encoding(data), errors="replace").strip()
    if not key:
        raise SetupError(f"{file} is empty.")
    if len(data) > LONGEST_KEY_BYTES or not (key.isascii() and key.isprintable()):
        raise SetupError(f"{file} must hold only the key, on one line and in ASCII.")
    return key
