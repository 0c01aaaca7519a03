"""Asks an upstream what window a model is loaded with. The most that a model could be loaded with is never used."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, urlsplit

from trimproxy.budgets.known_windows import ROUTING_SUFFIXES, Window, usual_reserve
from trimproxy.budgets.listings import entries_of, is_named, least, size_at
from trimproxy.budgets.ollama import OllamaModel, described
from trimproxy.dialects import DIALECTS
from trimproxy.json_values import Json, as_string, value_at
from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import base_url, root_url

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


def lists_windows(url: str) -> bool:
    return not f".{urlsplit(url).hostname}".endswith(HOSTS_THAT_LIST_NONE)


async def discover(fetch: Fetch, route: Route, caller: Caller) -> Window | OllamaModel | None:
    base, root = base_url(route), root_url(route)
    model, escaped = route.model, quote(route.model, safe="", errors="replace")

    async def ask(url: str, body: Json | None = None) -> object:
        return await fetch(route, caller, url, body)

    is_paged = DIALECTS[route.upstream.api].pages_model_list or model.startswith("claude")
    # Anthropic's list comes in pages and lacks aliases. A name of dots would climb out of the path.
    if is_paged and model.strip(".") and (tokens := _listed_size(await ask(f"{base}/models/{escaped}"))):
        return Window(tokens, "the upstream's model list")

    entries = entries_of(await ask(f"{base}/models"), "data")
    if tokens := _from_list(entries, model):
        return Window(tokens, "the upstream's model list")
    states_windows = any(_listed_size(each) and "meta" not in each for each in entries)
    if states_windows or urlsplit(base).hostname in HOSTS_WITH_ONLY_A_LIST:
        return None  # this server states its windows there, so it has no other place to ask

    probes = [
        ("llama.cpp's /props", _from_props, ask(f"{root}/props?model={escaped}&autoload=false")),
        ("LM Studio's /api/v1/models", _from_lm_studio, ask(f"{root}/api/v1/models")),
        ("LM Studio's /api/v0/models", _from_older_lm_studio, ask(f"{root}/api/v0/models")),
    ]
    asked = [ask(f"{root}/api/ps"), ask(f"{root}/info"), *(reply for _, _, reply in probes)]
    running, info, *replies = await asyncio.gather(*asked)
    for (source, read, _), reply in zip(probes, replies, strict=True):
        if tokens := read(reply, model):
            return Window(tokens, source)
    if window := _from_tgi(info):
        return window
    # Below a gateway's prefix, nothing is posted unless the server there has answered as Ollama does.
    may_be_ollama = isinstance(value_at(running, "models"), list) or not urlsplit(root).path
    return described(model, running, await ask(f"{root}/api/show", {"model": model})) if may_be_ollama else None


def _from_list(entries: list[dict[str, Any]], model: str) -> int | None:
    def named(name: str) -> Json | None:
        return next((entry for entry in entries if is_named(entry, name, "id")), None)

    if entry := named(model) or named(re.sub(f"{ROUTING_SUFFIXES}$", "", model)):
        return _listed_size(entry) or _listed_size(named(as_string(entry.get("parent"))))  # A vLLM adapter has none.
    if len(entries) == 1 and "status" not in entries[0]:  # llama.cpp, unless a router, answers to any name
        return size_at(entries[0], "meta", "n_ctx")
    return None


def _from_props(reply: object, model: str) -> int | None:
    return size_at(reply, "default_generation_settings", "n_ctx")


def _from_lm_studio(reply: object, model: str) -> int | None:
    loaded = [(entry, each) for entry in entries_of(reply, "models") for each in entries_of(entry, "loaded_instances")]
    instances = [each for _, each in loaded if is_named(each, model, "id")] or [
        each for entry, each in loaded if is_named(entry, model, "key")
    ]
    return least(*(size_at(instance, "config", "context_length") for instance in instances))


def _from_older_lm_studio(reply: object, model: str) -> int | None:
    return least(*(size_at(e, "loaded_context_length") for e in entries_of(reply, "data") if is_named(e, model, "id")))


def _from_tgi(reply: object) -> Window | None:
    """TGI caps the input as well as the total. The input's cap binds if it leaves the answer its usual room."""
    total = size_at(reply, "max_total_tokens")
    most_input = size_at(reply, "max_input_tokens") or size_at(reply, "max_input_length")
    if total and most_input and most_input < total - usual_reserve(total):
        return Window(most_input, "TGI's /info", input_only=True)
    return Window(total, "TGI's /info") if total else None


def _listed_size(entry: object) -> int | None:
    # Mistral's window. In LM Studio, whose entries have a state, it is only the ceiling.
    mistral = None if value_at(entry, "state") else size_at(entry, "max_context_length")
    return next(filter(None, (size_at(entry, *path) for path in LISTED_FIELDS)), mistral)
