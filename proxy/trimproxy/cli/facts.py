"""`trimproxy facts`: users' facts, read and written straight in the store, whether or not a server is running."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimproxy.cli.options import Config, policy_without_keys
from trimproxy.cli.printing import counted, note
from trimproxy.refusal import Refusal, SetupError

if TYPE_CHECKING:
    from trimproxy.memory.facts import Editor
    from trimproxy.policy.rules import Policy

MAX_FILE_BYTES = 256 << 20

app = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Set, show, delete, export and import users' facts."
)

User = Annotated[str, typer.Argument(help="The user's name, as it appears in requests.")]
KeyEnv = Annotated[
    str | None, typer.Option(metavar="VARIABLE", help="Work on the facts of the API key in this variable.")
]
Client = Annotated[
    str | None, typer.Option(metavar="NAME", help="Work on the facts of this client, a name under `clients`.")
]
NoKey = Annotated[bool, typer.Option("--no-key", help="Work on the facts of callers that send no API key.")]


@app.command("set")
def set_(
    user: User,
    facts: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", help="The facts, such as city=Lyon.")],
    key_env: KeyEnv = None,
    client: Client = None,
    no_key: NoKey = False,
    config: Config = None,
) -> None:
    """Add or change facts about a user. The user's other facts stay."""
    given: dict[str, str] = {}
    for fact in facts:
        name, equals, value = map(str.strip, fact.partition("="))
        if not equals or name.startswith("{"):
            raise SetupError(f'{fact!r} is not NAME=VALUE. Quote a value that has spaces: city="New York".')
        if given.setdefault(name, value) != value:
            raise SetupError(f"{name!r} is given twice. Keep one of them.")
    with _editor(config, key_env, client, no_key, adding=True) as editor:
        editor.merge({user: given}, overwrite=True)
        sys.stdout.buffer.write(_json(editor.of_user(user)))


@app.command()
def show(
    user: User, key_env: KeyEnv = None, client: Client = None, no_key: NoKey = False, config: Config = None
) -> None:
    """Print a user's facts as JSON."""
    with _editor(config, key_env, client, no_key) as editor:
        sys.stdout.buffer.write(_json(editor.of_user(user)))


@app.command()
def delete(
    user: Annotated[str | None, typer.Argument(help="The user's name, as it appears in requests.")] = None,
    names: Annotated[
        list[str] | None, typer.Argument(help="The names of the facts to delete. By default, all the user's facts.")
    ] = None,
    all_users: Annotated[
        bool, typer.Option("--all-users", help="Delete the facts of every user of this key or client.")
    ] = False,
    key_env: KeyEnv = None,
    client: Client = None,
    no_key: NoKey = False,
    config: Config = None,
) -> None:
    """Delete some or all of a user's facts."""
    if all_users == (user is not None):
        raise SetupError("Name one user, or pass --all-users.")
    with _editor(config, key_env, client, no_key) as editor:
        users = list(editor.of_everyone()) if user is None else [user]
        if not (deleted := editor.delete(users, names)):
            raise SetupError("There are no such facts. Check the user, and the key or client.")
    print(f"Deleted {counted(deleted, 'fact')}.")


@app.command()
def export(
    file: Annotated[
        Path | None, typer.Argument(help="The file to write, which must be new. By default, standard output.")
    ] = None,
    key_env: KeyEnv = None,
    client: Client = None,
    no_key: NoKey = False,
    config: Config = None,
) -> None:
    """Write the facts of every user of a key or client as JSON."""
    with _editor(config, key_env, client, no_key) as editor:
        everyone = editor.of_everyone()
    if not everyone:
        raise SetupError("There are no facts under this key or client.")
    if file is None or str(file) == "-":
        sys.stdout.buffer.write(_json(everyone))
        return
    try:
        file.touch(mode=0o600, exist_ok=False)
        file.write_bytes(_json(everyone))
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}. Name a new file in a writable folder.") from None
    print(f"Exported {_tally(everyone)}.")


@app.command("import")
def import_(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A file that `export` wrote. Use - for standard input.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Where a stored fact differs from the file's, replace it.")
    ] = False,
    key_env: KeyEnv = None,
    client: Client = None,
    no_key: NoKey = False,
    config: Config = None,
) -> None:
    """Add exported facts to a key or client. If any cannot be added, none is.

    To move facts to a rotated key, export with the old key and import with the new.
    """
    from trimproxy.memory.facts import parse

    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise SetupError(f"The file is over {MAX_FILE_BYTES >> 20} MiB, which is more than one key may store.")
    with _editor(config, key_env, client, no_key, adding=True) as editor:
        everyone = parse(data)
        if not isinstance(everyone, dict) or not any(isinstance(facts, dict) for facts in everyone.values()):
            raise SetupError('The file must be a JSON object of users, such as {"asha": {"city": "Pokhara"}}.')
        editor.merge(everyone, overwrite=overwrite)
    print(f"Imported {_tally(everyone)}.")


@contextmanager
def _editor(
    config: Config, key_env: str | None, client: str | None, no_key: bool, *, adding: bool = False
) -> Iterator["Editor"]:
    from trimproxy.memory.facts import Editor
    from trimproxy.store.database import Store

    tenant = _tenant(key_env, client, no_key)
    policy = policy_without_keys(config)
    if adding:  # Facts that no request can reach may still be exported or deleted.
        _check_reachable(policy, client)
    try:
        with closing(Store(policy.settings.store or "")) as store:
            yield Editor(store, tenant)
    except Refusal as refusal:
        raise SetupError(f"{refusal.message} Nothing was changed.") from None


def _tenant(key_env: str | None, client: str | None, no_key: bool) -> str:
    from trimproxy.policy.names import tenant_of_client, tenant_of_key

    if [key_env is not None, client is not None, no_key].count(True) != 1:
        raise SetupError("Say whose facts, with one of --key-env VARIABLE, --client NAME and --no-key.")
    if client is not None:
        return tenant_of_client(client)
    key = "" if key_env is None else os.environ.get(key_env, "").strip()
    if not key and not no_key:  # The message does not repeat the name, in case it is the key itself.
        raise SetupError("--key-env takes the name of a variable that holds the key, and that one is unset or empty.")
    return tenant_of_key(key)


def _check_reachable(policy: "Policy", client: str | None) -> None:
    if policy.client_keys and client not in policy.client_keys:
        raise SetupError(f"{policy.source} has `clients`: pass --client with one of {', '.join(policy.client_keys)}.")
    if client is not None and not policy.client_keys:
        raise SetupError(f"{policy.source} has no `clients`: pass --key-env or --no-key.")
    if not any(rules.facts for rules in policy.all_rules):
        note(f"No model in {policy.source} has `facts: true`, so none will see these facts yet.")


def _json(value: object) -> bytes:
    from trimproxy.memory.facts import to_json

    return to_json(value, indent=2) + b"\n"


def _tally(everyone: dict[str, dict[str, object]]) -> str:
    return f"{counted(sum(map(len, everyone.values())), 'fact')} about {counted(len(everyone), 'user')}"
