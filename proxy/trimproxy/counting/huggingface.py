"""Loads a model's own tokenizer and chat template, from a folder or from the Hugging Face Hub."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from trimproxy.content import Counter
from trimproxy.counting.encodings import Encoding, well_formed
from trimproxy.counting.families import UNKNOWN
from trimproxy.counting.framed import FramedCounter
from trimproxy.refusal import SetupError

LIBRARIES = ("tokenizers", "jinja2", "huggingface_hub")
TOKENIZER, CONFIG = "tokenizer.json", "tokenizer_config.json"
TEMPLATE, TOOL_TEMPLATE = "chat_template.jinja", "additional_chat_templates/tool_use.jinja"
PROCESSOR_TEMPLATE = "chat_template.json"  # Some vision models keep their template in this file.
_REPO = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class _Named(msgspec.Struct):
    name: str
    template: str


class _Config(msgspec.Struct):
    chat_template: str | list[_Named] | None = None


def load(repo_or_folder: str) -> Counter:
    """Makes a model's counter, or raises SetupError. With no chat template, it is framed as an unknown model."""
    try:
        return _load(repo_or_folder)
    except SetupError as error:
        raise SetupError(f"The tokenizer hf:{repo_or_folder} cannot be loaded: {error}") from error


def _load(name: str) -> Counter:
    if not all(map(find_spec, LIBRARIES)):
        raise SetupError("it needs the `hf` extra. Run: pip install 'trimproxy[hf]'")
    from trimproxy.counting.templated import ChatTemplate, TemplatedCounter, Unrenderable

    folder = _folder(name)
    encoding, config = _encoding(folder / TOKENIZER), _settings(folder / CONFIG)
    templates = _templates(folder, config)
    if not templates:
        return FramedCounter(UNKNOWN.usual, encoding)
    usual = templates.get("default") or next(iter(templates.values()))
    try:
        template = ChatTemplate(usual, templates.get("tool_use", usual), _special_tokens(config))
        return TemplatedCounter(template, encoding, UNKNOWN.usual)
    except Unrenderable as error:
        raise SetupError(
            f"its chat template fails on a plain chat ({error}). "
            f"Name a folder that holds the model's {TOKENIZER} and a working {TEMPLATE}."
        ) from error


def _folder(name: str) -> Path:
    import huggingface_hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    path = Path(os.path.expanduser(name))
    if name and os.path.isdir(path):
        return path
    if not _REPO.fullmatch(name):
        raise SetupError(
            f"there is no such folder. Name the one that holds {TOKENIZER}, or a repository as OWNER/NAME."
        )
    disable_progress_bars()
    try:
        files = [TOKENIZER, CONFIG, TEMPLATE, TOOL_TEMPLATE, PROCESSOR_TEMPLATE]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    # The hub's client has no common base class for its own errors and those of its transport.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"it is no folder, and the Hugging Face Hub did not serve it ({cause}). Check the name, set HF_TOKEN for a "
            f"gated model, or name a folder that holds its {TOKENIZER} and {CONFIG}."
        ) from error


def _encoding(path: Path) -> Encoding:
    import tokenizers

    if not (source := _read(path)):
        raise SetupError(f"it has no {TOKENIZER}. For a GGUF or other converted model, name the original repository.")
    try:
        editable = tokenizers.Tokenizer.from_str(source)
        editable.padding = editable.truncation = None
        encode = editable.compile().encode_batch
    except ValueError as error:
        raise SetupError(f"{path} is not a tokenizer ({error}). Download it again.") from error
    tokenizers.set_max_threads(1)  # The other cores are left to the model, which may run on this machine.

    def count_each(texts: list[str]) -> list[int]:
        try:
            return list(map(len, encode(texts, add_special_tokens=False)))
        except (UnicodeEncodeError, TypeError):
            return list(map(len, encode(well_formed(texts), add_special_tokens=False)))

    return count_each


def _templates(folder: Path, config: dict[str, Any]) -> dict[str, str]:
    """Returns the chat templates by name. Files of their own come before those in a configuration."""
    files = {"default": _read(folder / TEMPLATE), "tool_use": _read(folder / TOOL_TEMPLATE)}
    settings = config if config.get("chat_template") else _settings(folder / PROCESSOR_TEMPLATE)
    try:
        listed = msgspec.convert(settings, _Config).chat_template or []
    except ValueError as error:
        raise SetupError(f"its `chat_template` must be text or a list of named templates ({error}).") from error
    inline = {"default": listed} if isinstance(listed, str) else {named.name: named.template for named in listed}
    return inline | {name: source for name, source in files.items() if source}


def _special_tokens(config: dict[str, Any]) -> dict[str, str]:
    tokens = {name: token.get("content") if isinstance(token, dict) else token for name, token in config.items()}
    return {name: token for name, token in tokens.items() if name.endswith("_token") and isinstance(token, str)}


def _settings(path: Path) -> dict[str, Any]:
    try:
        # These files may hold `Infinity`, which `json` reads and msgspec does not.
        return msgspec.convert(json.loads(_read(path) or "{}"), dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not a JSON object ({error}). Download it again.") from error


def _read(path: Path) -> str:
    """Returns a file's text, which is empty if there is no such file."""
    try:
        return path.read_text("utf-8-sig") if path.exists() else ""
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{path} cannot be read as UTF-8 text ({error}).") from error
