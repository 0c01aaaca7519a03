"""Which counter a model gets."""

from functools import cache
from threading import Lock

from trimproxy.content import Api, Counter
from trimproxy.counting.chars4 import Chars4
from trimproxy.counting.encodings import load_encoding
from trimproxy.counting.families import framing_for
from trimproxy.counting.framed import FramedCounter
from trimproxy.counting.framing import Framing

_CHARS4 = Chars4()
_locks: dict[str, Lock] = {}  # one a tokenizer, so that it loads once and a slow download holds up no other


def counter_for(model: str, tokenizer: str | None, api: Api) -> Counter:
    """Returns a model's counter, which is the same object for the same framing and tokenizer.

    It blocks while the tokenizer loads, and raises SetupError if that fails.
    """
    if tokenizer == "chars4":
        return _CHARS4
    framing = framing_for(model, api)
    tokenizer = tokenizer or framing.encoding
    with _locks.setdefault(tokenizer, Lock()):
        return _templated(tokenizer) if tokenizer.startswith("hf:") else _framed(framing, tokenizer)


@cache
def _framed(framing: Framing, tokenizer: str) -> Counter:
    return FramedCounter(framing, load_encoding(tokenizer))


@cache
def _templated(tokenizer: str) -> Counter:
    from trimproxy.counting.huggingface import load

    return load(tokenizer.removeprefix("hf:"))
