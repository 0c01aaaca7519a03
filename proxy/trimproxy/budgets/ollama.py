"""Finds the window that Ollama gives a request that names none.

No route states it. `/api/ps` shows the size of the last load, which may be another client's `num_ctx`, and shows
nothing until a model is loaded. And Ollama cuts a prompt that is too long in silence, so no overflow would tell. The
proxy therefore loads the model as the request is about to, and reads the size then.
"""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from trimproxy.budgets.known_windows import Window
from trimproxy.budgets.listings import entries_of, is_named, least, size_at
from trimproxy.json_values import Json, as_object, as_string, value_at

# Takes a path below the server's root, and a body to POST or None to GET. Gives the JSON, or None for any failure.
Ask = Callable[[str, Json | None], Awaitable[object]]

LOADED, SHOWN = "Ollama's /api/ps", "Ollama's /api/show"
READINGS = 2  # Another client's load may come between ours and a reading, so the least of these counts.

_NUM_CTX = re.compile(r"^num_ctx[ \t]+(\d{1,9})[ \t]*$", re.MULTILINE)


class OllamaModel(NamedTuple):
    """What Ollama tells of a model without loading it."""

    trained: int | None  # No load is larger than this.
    configured: int | None  # Its Modelfile sets this.
    loaded: int | None

    def likely_window(self) -> Window | None:
        """Returns the window to go by until the proxy has loaded the model itself."""
        tokens = least(self.configured, self.loaded)
        return Window(tokens, LOADED if tokens == self.loaded else SHOWN) if tokens else None


def described(model: str, running: object, shown: object) -> OllamaModel | Window | None:
    """Reads the replies of `/api/ps` and `/api/show`. Returns None unless they are Ollama's, and know the model."""
    facts = as_object(value_at(shown, "model_info"))
    trained = least(*(size_at(facts, name) for name in facts if name.partition(".")[2] == "context_length"))
    if trained and value_at(shown, "remote_host"):  # A cloud model is never loaded here, and has its whole window.
        return Window(trained, SHOWN)
    setting = _NUM_CTX.search(as_string(value_at(shown, "parameters")))
    configured = least(int(setting[1]), trained) if setting and int(setting[1]) else None
    found = OllamaModel(trained, configured, _loaded_size(running, model))
    return found if any(found) else None


async def load(ask: Ask, model: str, options: Json) -> Window | None:
    """Loads the model, and returns its window. Other options than the request's own could make Ollama load it twice."""
    sizes = []
    for _ in range(READINGS):
        if await ask("/api/generate", {"model": model, "options": options, "stream": False}) is None:
            return None
        sizes.append(_loaded_size(await ask("/api/ps", None), model))
    tokens = least(*sizes)
    return Window(tokens, LOADED) if tokens else None


def _loaded_size(running: object, model: str) -> int | None:
    tagged = model if ":" in model.rpartition("/")[2] else f"{model}:latest"
    entries = entries_of(running, "models")
    own = [entry for entry in entries for name in (model, tagged) if is_named(entry, name, "name", "model")]
    return least(*(size_at(entry, "context_length") for entry in own))
