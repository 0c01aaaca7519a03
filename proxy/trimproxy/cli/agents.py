"""What `trimproxy run` knows of each client: where its requests would have gone, and how to redirect them.

A key must go only where it would have gone without the proxy. So a setting is redirected only once its value is
known, and where that is in doubt the run stops. A client that gets past the proxy loses nothing but the trimming.
"""

import json
import os
import re
import subprocess
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import yaml

from trimproxy.cli.agent_settings import and_above, dotenv_in, git_path, merged, project_folders, settings_in, stop
from trimproxy.json_values import Json, as_list, as_object, as_string, parse, value_at
from trimproxy.refusal import SetupError
from trimproxy.server.redirects import Redirects

OPENAI_URL, CHATGPT_URL = "https://api.openai.com/v1", "https://chatgpt.com/backend-api/codex"
ANTHROPIC_URL = "https://api.anthropic.com"
LOOPBACK, OLLAMA_PORT = "127.0.0.1", 11434
LOOPBACK_NAMES = f"{LOOPBACK},localhost"
NO_PROXY_NAMES = ("NO_PROXY", "no_proxy")
PROXY_NAMES = ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", *NO_PROXY_NAMES)

USE_SERVE = "use `trimproxy serve` (see docs/clients.md)"


class UrlVariables(NamedTuple):
    """The variables in which libraries look for one provider's base URL."""

    names: tuple[str, ...]  # If the user has set none, only the first is set.
    default: str
    api: str
    appended: str = ""  # The library adds this to the URL, ahead of the path of a call.


OPENAI = UrlVariables(("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI_URL, "chat")
ANTHROPIC = UrlVariables(
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), ANTHROPIC_URL, "messages", "/v1"
)
OLLAMA = UrlVariables(("OLLAMA_HOST",), f"http://{LOOPBACK}:{OLLAMA_PORT}", "ollama")


@dataclass
class Launch:
    """A command, which is changed step by step until it calls the proxy."""

    command: list[str]
    variables: dict[str, str]
    redirects: Redirects
    folder: Path  # It is private, and lasts as long as the run.

    def places(self, *flags: str) -> list[tuple[slice, str]]:
        """Finds each use of an option, and its value, as in `--flag value`, `--flag=value` and `-fvalue`."""
        found = []
        for at, word in enumerate(takewhile(lambda word: word != "--", self.command[1:]), 1):
            if word in flags:
                found.append((slice(at, at + 2), "".join(self.command[at + 1 : at + 2])))
            elif word.partition("=")[0] in flags:
                found.append((slice(at, at + 1), word.partition("=")[2]))
            elif word[:2] in flags:
                found.append((slice(at, at + 1), word[2:]))
        return found

    def values(self, *flags: str) -> list[str]:
        return [value for _, value in self.places(*flags)]

    def overrule(self, *flags: str, value: str) -> None:
        """Adds an option straight after the user's last use of it, so that it wins, or else ahead of any subcommand."""
        at = max([place.stop for place, _ in self.places(*flags)], default=1)
        self.command[at:at] = flags[0], value

    def redirected(self, provider: UrlVariables, given: Mapping[str, str]) -> dict[str, str]:
        """Returns new values for a provider's variables.

        Libraries rank these names differently. If the user has set one, another that stood for the default URL could
        outrank it, and send a gateway's key to the provider.
        """
        urls = {name: given[name].strip() for name in provider.names if given.get(name)}
        values = {}
        for name, url in (urls or {provider.names[0]: provider.default}).items():
            if provider.api == "ollama":
                values[name] = self.redirects.add(name, _ollama_url(url), provider.api)
                continue
            url = url.rstrip("/").removesuffix("/v1/messages")  # LiteLLM also takes the URL of the call itself.
            if provider.appended and not url.endswith(provider.appended):
                values[name] = self.redirects.add(name, url + provider.appended, provider.api)
            else:
                values[name] = self.redirects.add(name, url, provider.api) + "/v1"
        return values


def _take_over_proxy_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Has this process use the client's HTTP proxy, and returns the variables that keep loopback out of it.

    Without those, Claude Code and Codex send their calls to loopback, key and all, through `HTTP_PROXY`.
    """
    os.environ.update({name: variables[name] for name in PROXY_NAMES if name in variables})
    either = variables.get("no_proxy") or variables.get("NO_PROXY") or ""
    lists = {name: variables.get(name) or either for name in NO_PROXY_NAMES}
    return {
        name: hosts if hosts == "*" or hosts.endswith(LOOPBACK_NAMES) else f"{hosts},{LOOPBACK_NAMES}".lstrip(",")
        for name, hosts in lists.items()
    }


def _ollama_url(host: str) -> str:
    """Ollama's clients take a host with no scheme, and then assume its usual port."""
    if "://" in host:
        return host
    address, slash, path = host.partition("/")
    port = "" if re.search(r":\d+$", address) else f":{OLLAMA_PORT}"
    return f"http://{LOOPBACK if address.startswith(':') else ''}{address}{port}{slash}{path}"


def _check_anthropic_profiles(variables: Mapping[str, str]) -> None:
    """Stops the run if one of Anthropic's profiles has a base URL of its own.

    A profile's URL counts only if ANTHROPIC_BASE_URL is unset. Its credentials are in another file, which is not read.
    """
    folder = Path(variables.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
    for file in () if variables.get("ANTHROPIC_BASE_URL") else folder.glob("configs/*.json"):
        if as_string(settings_in(file).get("base_url")).rstrip("/") not in ("", ANTHROPIC_URL):
            stop(f"The profile {file} has a `base_url`", "Set ANTHROPIC_BASE_URL to the URL that is meant")


def _redirect_variables(launch: Launch, providers: Iterable[UrlVariables]) -> None:
    """Points each provider's variables at the proxy, or stops the run if a `.env` file sets one.

    A program that loads that file would keep the proxy's URL, take only the key from the file, and so send it to the
    wrong upstream.
    """
    named = [Path(path).absolute() for word in launch.command[1:] if os.path.isfile(path := word.rpartition("=")[2])]
    folders = and_above(Path.cwd(), *(file.parent for file in named))
    files = [folder / name for folder in folders for name in (".env", ".env.local")]
    dotenvs = {file: dotenv_in(file) for file in [*files, *(file for file in named if ".env" in file.name)]}
    for provider in providers:
        for file, values in {} if any(map(launch.variables.get, provider.names)) else dotenvs.items():
            for name in provider.names:
                if values.get(name, "").rstrip("/") not in ("", provider.default):
                    stop(f"{file} sets {name}", f"Export {name} with the URL that is meant")
        launch.variables |= launch.redirected(provider, launch.variables)


def _any_program(launch: Launch) -> None:
    _check_anthropic_profiles(launch.variables)
    _redirect_variables(launch, (OPENAI, ANTHROPIC, OLLAMA))


CLAUDE_URL = ANTHROPIC._replace(names=("ANTHROPIC_BASE_URL",))
CLAUDE_MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
# With any of these, Claude Code does not call ANTHROPIC_BASE_URL.
CLAUDE_PLATFORMS = re.compile(
    r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_\w+|GATEWAY)|ANTHROPIC_UNIX_SOCKET"
)


def _claude_code(launch: Launch) -> None:
    def variables_in(settings: Json) -> dict[str, str]:
        return {name: str(value) for name, value in as_object(settings.get("env")).items()}

    def layers(files: Iterable[Path]) -> dict[Path, dict[str, str]]:
        return {file: variables_in(settings_in(file)) for file in files}

    chosen_home = launch.variables.get("CLAUDE_CONFIG_DIR")
    home = Path(chosen_home or Path.home() / ".claude").resolve()
    passed = _take_claude_settings(launch)
    own = layers([Path(chosen_home or Path.home(), ".claude.json"), home / "settings.json"])
    # A linked worktree also gets the local settings of its main checkout.
    folders = project_folders(".claude", Path.cwd(), git_path("--git-common-dir"))
    files = [folder / name for folder in folders for name in ("settings.json", "settings.local.json")]
    project = layers(file for file in files if file not in own)
    files = [file for folder in CLAUDE_MANAGED for file in sorted(folder.glob("managed-settings*/*.json"))]
    managed = layers([*(folder / "managed-settings.json" for folder in CLAUDE_MANAGED), *files])
    managed |= layers([home / "remote-settings.json"])

    for file, variables in managed.items():
        excluded = [variables[name] for name in NO_PROXY_NAMES if name in variables]
        if "ANTHROPIC_BASE_URL" in variables or any(LOOPBACK not in hosts for hosts in excluded):
            cause = f"{file} sets ANTHROPIC_BASE_URL, or a NO_PROXY without {LOOPBACK}, and nothing overrules it"
            stop(cause, f"Ask its administrator to change it, or to {USE_SERVE}")
    for file, variables in project.items():  # They count only if Claude Code trusts the project.
        for name in sorted(variables.keys() & {*CLAUDE_URL.names, *PROXY_NAMES} - variables_in(passed).keys()):
            stop(
                f"{file} sets {name}",
                f"""Give claude the value that is meant: --settings '{{"env": {{"{name}": "…"}}}}'""",
            )
    given = merged([launch.variables, *own.values(), *project.values(), variables_in(passed), *managed.values()])
    for name in filter(CLAUDE_PLATFORMS.fullmatch, given):
        if given[name].lower() not in ("", "0", "false"):
            stop(f"{name} is set", "Unset it, and set ANTHROPIC_BASE_URL to a gateway that has Anthropic's own API")
    _check_anthropic_profiles(given)

    changes = launch.redirected(CLAUDE_URL, given) | _take_over_proxy_variables(given)
    file = launch.folder / "settings.json"
    file.touch(0o600)
    file.write_text(json.dumps(merged([passed, {"env": changes}])))
    launch.overrule("--settings", value=str(file))
    launch.variables |= changes


def _take_claude_settings(launch: Launch) -> Json:
    """Takes every `--settings` off the command, and returns the last, which is the only one that counts."""
    places = launch.places("--settings")
    for place, _ in reversed(places):
        del launch.command[place]
    value = places[-1][1] if places else "{}"
    is_file = os.path.exists(value)
    settings = settings_in(Path(value)) if is_file else parse(os.fsencode(value))
    if not isinstance(settings, dict):
        raise SetupError("claude's --settings must be a JSON object, or a file that holds one.")
    # A rule's path with one slash in front is read from the folder of its file, which is about to change.
    for rules in map(as_list, as_object(settings.get("permissions")).values()) if is_file else ():
        for at, rule in enumerate(rules):
            if found := re.fullmatch(r"(Read|Edit|Write)\((/[^/].*)", as_string(rule)):
                rules[at] = f"{found[1]}(/{Path(value).absolute().parent}{found[2]}"
    return settings


CODEX_SYSTEM = Path("/etc/codex")
CODEX_ROUTING = ("openai_base_url", "model_provider", "model_providers")


def _codex(launch: Launch) -> None:
    """Redirects every provider, since a resumed session may have another than today's settings pick."""
    home = Path(launch.variables.get("CODEX_HOME") or Path.home() / ".codex").resolve()
    folders = project_folders(".codex", Path.cwd(), *map(Path, launch.values("--cd", "-C")))
    project = [folder / "config.toml" for folder in folders if folder != home]
    for file in (*project, CODEX_SYSTEM / "managed_config.toml", CODEX_SYSTEM / "requirements.toml"):
        for key in filter(settings_in(file, tomllib.loads).get, CODEX_ROUTING):
            stop(f"{file} sets `{key}`", f"Move it to {home / 'config.toml'}, or {USE_SERVE}")

    files = [CODEX_SYSTEM / "config.toml", home / "config.toml"]
    files += [home / f"{name}.config.toml" for name in launch.values("--profile", "-p")]
    overrides = map(_codex_override, launch.values("-c", "--config"))
    config = merged([*(settings_in(file, tomllib.loads) for file in files), *overrides])

    urls = {"openai": ("openai_base_url", config.get("openai_base_url"))}
    for name, provider in as_object(config.get("model_providers")).items():
        if "." not in name and not name.startswith("amazon-bedrock"):  # `-c` splits at dots, and AWS signs the host.
            urls[name] = f"model_providers.{name}.base_url", value_at(provider, "base_url")
    picked = str(config.get("model_provider", "openai"))
    if picked not in urls:
        stop(f"Codex's provider is {picked}", "Pick one of your own under `model_providers`, with a `base_url`")
    if "chatgpt_base_url" in config and not urls[picked][1]:
        stop("Codex's settings have a `chatgpt_base_url`", f"Set `{urls[picked][0]}` too")
    for key, url in urls.values():
        origin = launch.redirects.add(
            f"Codex's {key}", str(url or OPENAI_URL), "responses", None if url else CHATGPT_URL
        )
        launch.overrule("-c", "--config", value=f'{key}="{origin}/v1"')


def _codex_override(assignment: str) -> Json:
    """Reads `-c a.b=value`, whose value is TOML if it can be, and otherwise text."""
    path, _, text = assignment.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip().strip("\"'")
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return as_object(value)


OPENCODE_MANAGED = (Path("/etc/opencode"), Path("/Library/Application Support/opencode"))
OPENCODE_VARIABLES = (
    OPENAI._replace(names=("OPENAI_BASE_URL",)),
    UrlVariables(("ANTHROPIC_BASE_URL",), f"{ANTHROPIC_URL}/v1", "messages"),
)
# A provider is known by its `npm` package, or else by its name.
OPENCODE_APIS = {
    **dict.fromkeys(["@ai-sdk/openai", "openai"], "responses"),
    **dict.fromkeys(["@ai-sdk/anthropic", "anthropic"], "messages"),
    **dict.fromkeys(["@ai-sdk/openai-compatible", "@openrouter/ai-sdk-provider", "openrouter", "deepseek"], "chat"),
}
OPENCODE_SECONDS = 60


def _opencode(launch: Launch) -> None:
    """Only opencode can say what its settings add up to, as some are fetched and some hold substitutions."""
    first = "".join(launch.command[1:2])
    if first in ("attach", "serve", "web", "acp"):
        stop(f"`opencode {first}` may work in any project", f"Run plain `opencode`, or {USE_SERVE}")
    for folder in filter(os.path.isdir, () if "run" in launch.command else launch.command[1:]):
        if not os.path.samefile(folder, "."):
            stop(f"opencode would load the settings of {folder}", "Start trimproxy in that folder")
    for file in (file for folder in OPENCODE_MANAGED for file in folder.glob("opencode.json*")):
        if settings_in(file, lambda text: {"has_url": "baseURL" in text}).get("has_url"):
            stop(f"{file} sets a `baseURL`, and nothing overrules it", f"Ask its administrator to {USE_SERVE}")
    if not isinstance(content := parse(os.fsencode(launch.variables.get("OPENCODE_CONFIG_CONTENT") or "{}")), dict):
        raise SetupError("OPENCODE_CONFIG_CONTENT must be a JSON object, with no comments.")
    question = [launch.command[0], "debug", "config", *["--pure"] * ("--pure" in launch.command)]
    try:
        config = json.loads(
            subprocess.check_output(question, stdin=subprocess.DEVNULL, env=launch.variables, timeout=OPENCODE_SECONDS)
        )
    except (OSError, subprocess.SubprocessError, ValueError):
        stop("`opencode debug config` failed", "Run it, and mend what it reports")

    for name, provider in as_object(value_at(config, "provider")).items():
        url, api = value_at(provider, "options", "baseURL"), OPENCODE_APIS.get(value_at(provider, "npm") or name)
        if url and api:
            origin = launch.redirects.add(f"opencode's provider.{name}.options.baseURL", os.path.expandvars(url), api)
            content = merged([content, {"provider": {name: {"options": {"baseURL": f"{origin}/v1"}}}}])
    launch.variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(content)
    # A new entry under `provider` could change which model opencode picks. These count only where no URL is set.
    _redirect_variables(launch, OPENCODE_VARIABLES)


# If the user has set no variable, the first of each row is set. It is the one that LiteLLM ranks last, so a setting of
# the user's that trimproxy has overlooked still wins.
AIDER_VARIABLES = (
    OPENAI._replace(names=("OPENAI_API_BASE", "OPENAI_BASE_URL")),
    ANTHROPIC._replace(names=("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")),
    OLLAMA._replace(names=("OLLAMA_API_BASE",)),
)


def _aider(launch: Launch) -> None:
    """`--openai-api-base` outranks `--set-env`, which outranks `.env` files, which outrank the environment."""
    home, root, here = Path.home(), git_path("--show-toplevel"), Path.cwd()
    config = merged(settings_in(folder / ".aider.conf.yml", yaml.safe_load) for folder in (home, root, here))
    from_files = merged(dotenv_in(folder / ".env") for folder in (home, here, root))
    given = launch.variables | from_files

    def option(name: str) -> list[str]:
        """An option comes whole from the command, or else from its variable, or else from the files."""
        value = given.get(f"AIDER_{name.upper().replace('-', '_')}") or config.get(name) or []
        if isinstance(value, str):
            value = parse(value.encode()) if value.startswith("[") else [value]
        if not isinstance(value, list):
            stop(f"aider's `{name}` is neither text nor a JSON list", f"Pass it as --{name}")
        return launch.values(f"--{name}") or list(map(str, value))

    if option("env-file"):
        stop("aider's `env-file` changes which settings load", "Move that file's lines to .env")
    assignments, api_base = option("set-env"), option("openai-api-base")
    overruling = from_files | {
        name.strip(): value.strip() for name, _, value in (line.partition("=") for line in assignments)
    }
    if api_base:
        overruling["OPENAI_API_BASE"] = api_base[-1]
    changes = merged(launch.redirected(provider, given | overruling) for provider in AIDER_VARIABLES)
    changes |= _take_over_proxy_variables(given | overruling)

    launch.variables |= changes
    added = [f"{name}={value}" for name, value in changes.items() if name in overruling]
    if launch.values("--set-env"):
        for assignment in added:
            launch.overrule("--set-env", value=assignment)
    elif added:  # On the command line, any keys among the user's own assignments would show in `ps`.
        launch.variables["AIDER_SET_ENV"] = json.dumps([*assignments, *added])
    if api_base:
        launch.overrule("--openai-api-base", value=changes["OPENAI_API_BASE"])


class Agent(NamedTuple):
    name: str
    budget: str  # docs/clients.md has the same figures.
    redirect: Callable[[Launch], None]
    ways_past: str  # This says how its requests might not come through the proxy.
    refused_flags: tuple[str, ...] = ()  # They change which settings load, or move the work to another process.

    def prepare(self, launch: Launch) -> None:
        for flag in filter(launch.places, self.refused_flags):
            stop(f"{flag} changes which settings {self.name} loads, or where it runs", f"Leave it out, or {USE_SERVE}")
        launch.variables |= _take_over_proxy_variables(launch.variables)
        self.redirect(launch)


AGENTS = {
    "claude": Agent(
        "Claude Code",
        "80k",
        _claude_code,
        "an organisation's settings may have given it another URL",
        ("--setting-sources", "--restricted", "--managed-settings", "--bg", "--background", "--tmux", "--desktop"),
    ),
    "codex": Agent(
        "Codex",
        "64k",
        _codex,
        "an organisation's settings may have given it another URL",
        ("--ignore-user-config", "--oss", "--local-provider", "--remote"),
    ),
    "opencode": Agent(
        "opencode",
        "64k",
        _opencode,
        "it used a ChatGPT sign-in, or a provider besides OpenAI and Anthropic with no `baseURL` in its settings",
        ("--dir", "--attach"),
    ),
    "aider": Agent(
        "aider",
        "64k",
        _aider,
        "its model is not under openai/, anthropic/ or ollama_chat/, or has an `api_base` of its own",
        ("--config", "-c"),
    ),
}
ANY_PROGRAM = Agent(
    "this command",
    "auto",
    _any_program,
    "it does not take its URL from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or OLLAMA_HOST",
)
