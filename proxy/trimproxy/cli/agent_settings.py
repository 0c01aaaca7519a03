"""Finds and reads the settings files of the programs that `trimproxy run` starts, and stops it if that fails."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

import yaml

from trimproxy.json_values import Json, as_object
from trimproxy.refusal import SetupError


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


def and_above(*folders: Path) -> list[Path]:
    return list(dict.fromkeys(above for folder in folders for above in (folder, *folder.parents)))


def project_folders(name: str, *starts: Path) -> list[Path]:
    """Lists the folders of this name that may hold a project's settings.

    The one in the home folder counts only if the command works in the home folder itself.
    """
    working = [start.resolve() for start in starts]
    folders = [folder for folder in and_above(*working) if folder in working or folder != Path.home().resolve()]
    return [(folder / name).resolve() for folder in folders]


def git_path(option: str) -> Path:
    """Asks git for a folder of the repository. Outside one, that is the working folder."""
    try:
        found = subprocess.run(["git", "rev-parse", option], capture_output=True, stdin=subprocess.DEVNULL).stdout
    except OSError:
        found = b""
    return Path(os.fsdecode(found.rstrip(b"\r\n"))).resolve()
