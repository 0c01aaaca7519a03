"""How `trimproxy run` reads a command's settings, and changes them so that the command calls the proxy.

A key must go only where it would have gone without the proxy. So a setting is redirected only once its value is
known, and where that is in doubt the run stops. A client that gets past the proxy loses nothing but the trimming.
"""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import yaml

from trimproxy.json_values import Json, as_object, as_string
from trimproxy.refusal import SetupError
from trimproxy.server.redirects import Redirects

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"
LOOPBACK, OLLAMA_PORT = "127.0.0.1", 11434
LOOPBACK_NAMES = f"{LOOPBACK},localhost"
NO_PROXY_NAMES = ("NO_PROXY", "no_proxy")
PROXY_NAMES = ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", *NO_PROXY_NAMES)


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
        for at, word in enumerate(self.command[1 : self.end_of_options], 1):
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

    @property
    def end_of_options(self) -> int:
        return [*self.command, "--"].index("--")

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


def take_over_proxy_variables(variables: Mapping[str, str]) -> dict[str, str]:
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


def stop(cause: str, remedy: str) -> NoReturn:
    raise SetupError(f"{cause}, so trimproxy cannot be sure where the key would go. {remedy}.")


def settings_in(file: Path, read: Callable[[str], object] = json.loads) -> Json:
    """Reads a client's settings. A missing file has none."""
    try:
        text = file.read_text("utf-8-sig")
        return as_object(read(text)) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, yaml.YAMLError) as error:  # The parser's own words might quote a key.
        stop(f"{file} cannot be read ({type(error).__name__})", "Mend it, or move it away")


def dotenv_in(file: Path) -> Json:
    """Reads the first word of each value, which is all of a URL. A virtual environment may have this name too."""
    assignment = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^\s"']*)""", re.MULTILINE)
    return settings_in(file, lambda text: dict(assignment.findall(text))) if os.path.isfile(file) else {}


def merged(layers: Iterable[Json]) -> Json:
    """Lays settings over one another at every depth. The last wins."""
    whole: Json = {}
    for layer in layers:
        for key, value in layer.items():
            whole[key] = merged([as_object(whole.get(key)), value]) if isinstance(value, dict) else value
    return whole


def _and_above(*folders: Path) -> list[Path]:
    return list(dict.fromkeys(above for folder in folders for above in (folder, *folder.parents)))


def project_folders(name: str, *starts: Path) -> list[Path]:
    """Lists the folders of this name that may hold a project's settings.

    The one in the home folder counts only if the command works in the home folder itself.
    """
    working = [start.resolve() for start in starts]
    folders = [folder for folder in _and_above(*working) if folder in working or folder != Path.home().resolve()]
    return [(folder / name).resolve() for folder in folders]


def git_path(option: str) -> Path:
    """Asks git for a folder of the repository. Outside one, that is the working folder."""
    try:
        found = subprocess.run(["git", "rev-parse", option], capture_output=True, stdin=subprocess.DEVNULL).stdout
    except OSError:
        found = b""
    return Path(os.fsdecode(found.rstrip(b"\r\n"))).resolve()


def check_anthropic_profiles(variables: Mapping[str, str]) -> None:
    """Stops the run if one of Anthropic's profiles has a base URL of its own.

    A profile's URL counts only if ANTHROPIC_BASE_URL is unset. Its credentials are in another file, which is not read.
    """
    folder = Path(variables.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
    for file in () if variables.get("ANTHROPIC_BASE_URL") else folder.glob("configs/*.json"):
        if as_string(settings_in(file).get("base_url")).rstrip("/") not in ("", ANTHROPIC_URL):
            stop(f"The profile {file} has a `base_url`", "Set ANTHROPIC_BASE_URL to the URL that is meant")


def redirect_variables(launch: Launch, providers: Iterable[UrlVariables]) -> None:
    """Points each provider's variables at the proxy, or stops the run if a `.env` file sets one.

    A program that loads that file would keep the proxy's URL, take only the key from the file, and so send it to the
    wrong upstream.
    """
    named = [Path(path).absolute() for word in launch.command[1:] if os.path.isfile(path := word.rpartition("=")[2])]
    folders = _and_above(Path.cwd(), *(file.parent for file in named))
    files = [folder / name for folder in folders for name in (".env", ".env.local")]
    dotenvs = {file: dotenv_in(file) for file in [*files, *(file for file in named if ".env" in file.name)]}
    for provider in providers:
        for file, values in {} if any(map(launch.variables.get, provider.names)) else dotenvs.items():
            for name in provider.names:
                if values.get(name, "").rstrip("/") not in ("", provider.default):
                    stop(f"{file} sets {name}", f"Export {name} with the URL that is meant")
        launch.variables |= launch.redirected(provider, launch.variables)


def redirect_any_program(launch: Launch) -> None:
    check_anthropic_profiles(launch.variables)
    redirect_variables(launch, (OPENAI, ANTHROPIC, OLLAMA))
