"""The data folder, and the admin key that is kept there unless the policy names one."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from trimproxy.policy.schema import Settings
from trimproxy.refusal import SetupError


def data_folder() -> Path:
    return user_data_path("trimproxy", appauthor=False)


def key_from(variable: str, where: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not variable.isidentifier():  # it is not repeated, in case it is the key itself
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
                os.link(draft.name, file)  # whole or not at all, and the first of several workers wins
        key = file.read_text().strip()
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"Cannot keep the admin key in {file} ({error}). Set `admin_key_env` instead.") from None
    if not key:
        raise SetupError(f"{file} is empty. Delete it, and a new admin key will be made.")
    return key
