"""Asks an upstream what window a model is loaded with. The most that a model could be loaded with is never used.

Ollama needs more than a question, since none of its routes states the window of a request that names none. `/api/ps`
shows the size of the last load, which may be another client's `num_ctx`, and shows nothing until a model is loaded.
Ollama also cuts a prompt that is too long without saying so, so no overflow would tell. The proxy therefore loads the
model as the request is about to, and reads the size then.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from trimproxy.budgets.known_windows import ROUTING_SUFFIXES, Window, usual_reserve
from trimproxy.dialects import DIALECTS
from trimproxy.json_values import Json, as_object, as_objects, as_string, value_at
from trimproxy.policy.rules import Route
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.target import base_url, root_url

# A Fetch takes a URL on the route's upstream, and a body to POST or None to GET. It returns the reply's JSON, or None
# after any failure.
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
    ("max_input_tokens",),  # Anthropic. Despite the name, the answer must fit in it too.
    ("loaded_context_length",),  # LM Studio's /api/v0
)

LOADED, SHOWN = "Ollama's /api/ps", "Ollama's /api/show"
# Another client may load the model between our load and our reading of its size. So the model is loaded and read this
# many times, and the smallest size counts.
READINGS = 2

_NUM_CTX = re.compile(r"^num_ctx[ \t]+(\d{1,9})[ \t]*$", re.MULTILINE)


class OllamaModel(NamedTuple):
    """What Ollama tells of a model without loading it."""

    trained: int | None  # No load is larger than this.
    configured: int | None  # The model's Modelfile sets this window.
    loaded: int | None

    def likely_window(self) -> Window | None:
        """Returns the window to go by until the proxy has loaded the model itself."""
        tokens = _least(self.configured, self.loaded)
        return Window(tokens, LOADED if tokens == self.loaded else SHOWN) if tokens else None


def lists_windows(url: str) -> bool:
    return not f".{urlsplit(url).hostname}".endswith(HOSTS_THAT_LIST_NONE)


async def discover(fetch: Fetch, route: Route, caller: Caller) -> Window | OllamaModel | None:
    base, root = base_url(route), root_url(route)
    model, escaped = route.model, quote(route.model, safe="", errors="replace")

    async def ask(url: str, body: Json | None = None) -> object:
        return await fetch(route, caller, url, body)

    is_paged = DIALECTS[route.upstream.api].pages_model_list or model.startswith("claude")
    # Anthropic's list comes in pages and lacks aliases, so the model is looked up by name. A name made only of dots is
    # not, since it would climb out of the path.
    if is_paged and model.strip(".") and (tokens := _listed_size(await ask(f"{base}/models/{escaped}"))):
        return Window(tokens, "the upstream's model list")

    entries = _entries_of(await ask(f"{base}/models"), "data")
    if tokens := _from_list(entries, model):
        return Window(tokens, "the upstream's model list")
    states_windows = any(_listed_size(each) and "meta" not in each for each in entries)
    if states_windows or urlsplit(base).hostname in HOSTS_WITH_ONLY_A_LIST:
        return None  # This server states its windows in its list, so there is nowhere else to ask.

    paths = "/api/ps", f"/props?model={escaped}&autoload=false", "/api/v1/models", "/api/v0/models", "/info"
    running, props, studio, older_studio, info = await asyncio.gather(*[ask(root + path) for path in paths])
    if tokens := _size_at(props, "default_generation_settings", "n_ctx"):
        return Window(tokens, "llama.cpp's /props")
    if window := _from_lm_studio(studio, model) or _from_older_lm_studio(older_studio, model) or _from_tgi(info):
        return window
    # Below a gateway's prefix, nothing is posted unless the server there has answered as Ollama does.
    may_be_ollama = isinstance(value_at(running, "models"), list) or not urlsplit(root).path
    return _from_ollama(model, running, await ask(f"{root}/api/show", {"model": model})) if may_be_ollama else None


def _from_list(entries: list[dict[str, Any]], model: str) -> int | None:
    def named(name: str) -> Json | None:
        return next((entry for entry in entries if _is_named(entry, name, "id")), None)

    if entry := named(model) or named(re.sub(f"{ROUTING_SUFFIXES}$", "", model)):
        # A vLLM adapter has no window of its own, and takes its parent's.
        return _listed_size(entry) or _listed_size(named(as_string(entry.get("parent"))))
    if len(entries) == 1 and "status" not in entries[0]:  # llama.cpp answers to any name, unless it runs as a router.
        return _size_at(entries[0], "meta", "n_ctx")
    return None


def _from_lm_studio(reply: object, model: str) -> Window | None:
    models = _entries_of(reply, "models")
    loaded = [(entry, each) for entry in models for each in _entries_of(entry, "loaded_instances")]
    by_id = [each for _, each in loaded if _is_named(each, model, "id")]
    instances = by_id or [each for entry, each in loaded if _is_named(entry, model, "key")]
    return _smallest("LM Studio's /api/v1/models", [_size_at(each, "config", "context_length") for each in instances])


def _from_older_lm_studio(reply: object, model: str) -> Window | None:
    own = [entry for entry in _entries_of(reply, "data") if _is_named(entry, model, "id")]
    return _smallest("LM Studio's /api/v0/models", [_size_at(entry, "loaded_context_length") for entry in own])


def _from_tgi(reply: object) -> Window | None:
    """TGI caps the input as well as the total. The input's cap binds if it leaves the answer its usual room."""
    total = _size_at(reply, "max_total_tokens")
    most_input = _size_at(reply, "max_input_tokens") or _size_at(reply, "max_input_length")
    if total and most_input and most_input < total - usual_reserve(total):
        return Window(most_input, "TGI's /info", input_only=True)
    return Window(total, "TGI's /info") if total else None


def _listed_size(entry: object) -> int | None:
    # Mistral states its window in this field. LM Studio, whose entries have a `state`, puts only the model's maximum
    # there.
    mistral = None if value_at(entry, "state") else _size_at(entry, "max_context_length")
    return next(filter(None, (_size_at(entry, *path) for path in LISTED_FIELDS)), mistral)


def _from_ollama(model: str, running: object, shown: object) -> OllamaModel | Window | None:
    """Reads the replies of `/api/ps` and `/api/show`. Returns None unless they are Ollama's, and know the model."""
    facts = as_object(value_at(shown, "model_info"))
    trained = _least(*(_size_at(facts, name) for name in facts if name.partition(".")[2] == "context_length"))
    if trained and value_at(shown, "remote_host"):  # A cloud model is never loaded here, and has its whole window.
        return Window(trained, SHOWN)
    setting = _NUM_CTX.search(as_string(value_at(shown, "parameters")))
    configured = _least(int(setting[1]), trained) if setting and int(setting[1]) else None
    found = OllamaModel(trained, configured, _loaded_size(running, model))
    return found if any(found) else None


async def load_in_ollama(fetch: Fetch, route: Route, caller: Caller, options: Json) -> Window | None:
    """Loads the model, and returns its window. Other options than the request's own could make Ollama load it twice."""
    root, model, sizes = root_url(route), route.model, []
    for _ in range(READINGS):
        question = {"model": model, "options": options, "stream": False}
        if await fetch(route, caller, f"{root}/api/generate", question) is None:
            return None
        sizes.append(_loaded_size(await fetch(route, caller, f"{root}/api/ps", None), model))
    return _smallest(LOADED, sizes)


def _loaded_size(running: object, model: str) -> int | None:
    tagged = model if ":" in model.rpartition("/")[2] else f"{model}:latest"
    entries = _entries_of(running, "models")
    own = [entry for entry in entries for name in (model, tagged) if _is_named(entry, name, "name", "model")]
    return _least(*(_size_at(entry, "context_length") for entry in own))


def _entries_of(reply: object, field: str) -> list[Json]:
    # Together sends a bare list, with no object around it.
    return as_objects(reply) or as_objects(value_at(reply, field))


def _is_named(entry: Json, model: str, *fields: str) -> bool:
    return any(isinstance(name := entry.get(field), str) and name.casefold() == model.casefold() for field in fields)


def _size_at(value: object, *path: str) -> int | None:
    size = value_at(value, *path)
    return size if type(size) is int and 0 < size < 10**9 else None


def _smallest(source: str, sizes: list[int | None]) -> Window | None:
    return Window(tokens, source) if (tokens := _least(*sizes)) else None


def _least(*sizes: int | None) -> int | None:
    return min(filter(None, sizes), default=None)
