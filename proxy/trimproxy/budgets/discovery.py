"""Asks an upstream what window a model is loaded with. The most that a model could be loaded with is never used."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, urlsplit

from trimproxy.budgets.known_windows import Window
from trimproxy.dialects import DIALECTS
from trimproxy.json_values import (
    Json,
    as_objects,
    value_at,
)
from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Caller

# Takes a URL on the route's upstream, and a body to POST or None to GET. Gives the JSON, or None for any failure.
Fetch = Callable[[Route, Caller, str, dict[str, Any] | None], Awaitable[object | None]]

HOSTS_THAT_LIST_NONE = (
    ".api.openai.com",
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
    ".api.deepseek.com",
    ".generativelanguage.googleapis.com",
)
HOSTS_WITH_ONLY_A_LIST = ("api.anthropic.com", "openrouter.ai", "api.groq.com", "api.mistral.ai")
LISTED_FIELDS = (
    ("max_model_len",),  # vLLM, SGLang
    ("meta", "n_ctx"),  # llama.cpp
    ("top_provider", "context_length"),  # OpenRouter
    ("context_length",),  # OpenRouter, Together
    ("context_window",),  # Groq
    ("max_input_tokens",),  # Anthropic: the answer shares it, despite the name
    ("loaded_context_length",),  # LM Studio's /api/v0
)
_NUM_CTX = re.compile(r"^num_ctx[ \t]+(\d{1,9})[ \t]*$", re.MULTILINE)


def lists_windows(url: str) -> bool:
    return not f".{urlsplit(url).hostname}".endswith(HOSTS_THAT_LIST_NONE)


async def discover(fetch: Fetch, route: Route, caller: Caller) -> Window | None:
    url = urlsplit(route.upstream.url)
    origin, base = f"{url.scheme}://{url.netloc}", url.path.rstrip("/")
    root = base.removesuffix("/v1")
    model, escaped = route.model, quote(route.model, safe="", errors="replace")

    async def ask(path: str, body: dict[str, Any] | None = None) -> object:
        return await fetch(route, caller, origin + path, body)

    is_paged = DIALECTS[route.upstream.api].pages_model_list or model.startswith("claude")
    # Anthropic's list comes in pages and lacks aliases. A name of dots would climb out of the path.
    if is_paged and model.strip(".") and (tokens := _listed_size(await ask(f"{base}/models/{escaped}"))):
        return Window(tokens, "the upstream's model list")

    entries = _entries(await ask(f"{base}/models"), "data")
    if tokens := _from_list(entries, model):
        return Window(tokens, "the upstream's model list")
    if url.hostname in HOSTS_WITH_ONLY_A_LIST or any(_listed_size(each) and "meta" not in each for each in entries):
        return None  # this server states its windows there, so it has no other place to ask

    probes = [
        ("llama.cpp's /props", _from_props, ask(f"{root}/props?model={escaped}&autoload=false")),
        ("Ollama's /api/ps", _from_ollama_loaded, ask(f"{root}/api/ps")),
        ("LM Studio's /api/v1/models", _from_lm_studio, ask(f"{root}/api/v1/models")),
        ("LM Studio's /api/v0/models", _from_older_lm_studio, ask(f"{root}/api/v0/models")),
        ("TGI's /info", _from_tgi, ask(f"{root}/info")),
    ]
    if not root:
        probes.append(("Ollama's /api/show", _from_ollama_settings, ask("/api/show", {"model": model})))
    replies = await asyncio.gather(*(reply for _, _, reply in probes))
    for (source, read, _), reply in zip(probes, replies, strict=True):
        if tokens := read(reply, model):
            return Window(tokens, source)
    return None


def _from_list(entries: list[dict[str, Any]], model: str) -> int | None:
    for entry in entries:
        if _is_named(entry, model, "id"):
            return _listed_size(entry)
    if len(entries) == 1 and "status" not in entries[0]:  # llama.cpp, unless a router, answers to any name
        return _size(entries[0], "meta", "n_ctx")
    return None


def _from_props(reply: object, model: str) -> int | None:
    return _size(reply, "default_generation_settings", "n_ctx")


def _from_ollama_loaded(reply: object, model: str) -> int | None:
    tagged = model if ":" in model.rpartition("/")[2] else f"{model}:latest"
    loaded = (e for e in _entries(reply, "models") if any(_is_named(e, n, "name", "model") for n in (model, tagged)))
    return _least(*(_size(entry, "context_length") for entry in loaded))


def _from_ollama_settings(reply: object, model: str) -> int | None:
    """The size that the model will be loaded with, if its Modelfile sets one. Ollama holds that to the ceiling."""
    parameters = value_at(reply, "parameters")
    if not isinstance(parameters, str) or not (match := _NUM_CTX.search(parameters)) or not int(match[1]):
        return None
    architecture = value_at(reply, "model_info", "general.architecture")
    return _least(int(match[1]), _size(reply, "model_info", f"{architecture}.context_length"))


def _from_lm_studio(reply: object, model: str) -> int | None:
    loaded = [(entry, each) for entry in _entries(reply, "models") for each in _entries(entry, "loaded_instances")]
    instances = [each for _, each in loaded if _is_named(each, model, "id")] or [
        each for entry, each in loaded if _is_named(entry, model, "key")
    ]
    return _least(*(_size(instance, "config", "context_length") for instance in instances))


def _from_older_lm_studio(reply: object, model: str) -> int | None:
    return _least(*(_size(e, "loaded_context_length") for e in _entries(reply, "data") if _is_named(e, model, "id")))


def _from_tgi(reply: object, model: str) -> int | None:
    return _size(reply, "max_total_tokens")


def _listed_size(entry: object) -> int | None:
    # Mistral's window. In LM Studio, whose entries have a state, it is only the ceiling.
    mistral = None if value_at(entry, "state") else _size(entry, "max_context_length")
    return next(filter(None, (_size(entry, *path) for path in LISTED_FIELDS)), mistral)


def _is_named(entry: dict[str, Any], model: str, *fields: str) -> bool:
    return any(isinstance(name := entry.get(field), str) and name.casefold() == model.casefold() for field in fields)


def _least(*sizes: int | None) -> int | None:
    return min(filter(None, sizes), default=None)


def _size(value: object, *path: str) -> int | None:
    size = value_at(value, *path)
    return size if type(size) is int and 0 < size < 10**9 else None


def _entries(reply: object, field: str) -> list[Json]:
    return as_objects(reply) or as_objects(value_at(reply, field))  # Together's list has no envelope
