"""The keys that a policy names: from the environment, from a client's key file, or from the data folder."""

import json
import os
import secrets
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from trimproxy.policy.schema import Client, Settings
from trimproxy.refusal import SetupError

LONGEST_KEY_BYTES = 1 << 14
DISABLED = ""  # No caller's key is empty, so none matches this one.


def data_folder() -> Path:
    return user_data_path("trimproxy", appauthor=False)


def key_from(variable: str, where: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not variable.isidentifier():  # The message does not repeat it, in case it is the key itself.
        raise SetupError(f"{where}: give the name of an environment variable, not the key.")
    if not key:
        raise SetupError(f"{where}: the environment variable {variable} is unset or empty. Set it to the key.")
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{where}: the key in {variable} has a character that no header can hold. Set it again.")
    return key


def admin_key(settings: Settings) -> str:
    if settings.admin_key_env:
        return key_from(settings.admin_key_env, "admin_key_env")
    file = data_folder() / "admin-key"
    try:
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
                print(secrets.token_urlsafe(24), file=draft, flush=True)
                # The file appears whole or not at all, and the first of several workers wins.
                os.link(draft.name, file)
        key = file.read_text().strip()
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"Cannot keep the admin key in {file} ({error}). Set `admin_key_env` instead.") from None
    if not key:
        raise SetupError(f"{file} is empty. Delete it, and a new admin key will be made.")
    return key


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
