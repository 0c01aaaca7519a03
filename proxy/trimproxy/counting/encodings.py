"""Loads tokenizers, all behind one interface. Special tokens count as plain text."""

from collections.abc import Callable
from functools import cache

from trimproxy.refusal import SetupError

EMBEDDED = ("o200k_base", "cl100k_base")

# A batch takes a third more CPU than single calls, but it releases the GIL only once. With this many texts, winning the
# GIL back after each one would cost more.
_BATCH_FROM = 2000
# tiktoken is slow on long unbroken runs, and panics on very long ones. A slice boundary adds a token at most.
_SLICE = 20_000


Encoding = Callable[[list[str]], list[int]]  # It takes texts, and returns the number of tokens in each.


@cache
def load_encoding(name: str) -> Encoding:
    if (bare := name.removeprefix("tiktoken:")) in EMBEDDED:
        return _embedded(bare)
    if name.startswith("tiktoken:"):
        return _downloaded(bare)
    raise SetupError(
        f"There is no tokenizer {name!r}. Use {', '.join(EMBEDDED)}, chars4, tiktoken:NAME or hf:REPO_OR_FOLDER."
    )


def well_formed(texts: list[str]) -> list[str]:
    """Puts a question mark in place of half an emoji, which tokenizers refuse."""
    return [text.encode(errors="replace").decode() for text in texts]


def _embedded(name: str) -> Encoding:
    """Loads an encoding from toktok, which is linear on any text and releases the GIL, so it needs no slices."""
    import toktok  # type: ignore[import-untyped]

    # toktok's public function counts only batches. Its version is pinned, so the private one is safe to use.
    tokenizer = toktok._encoding(name)

    def count_each(texts: list[str]) -> list[int]:
        try:
            if len(texts) < _BATCH_FROM:
                return list(map(tokenizer.count, texts))
            # The arguments ask for one thread and no special tokens.
            return list(tokenizer.count_batch(texts, 1, False))
        except UnicodeEncodeError:
            return count_each(well_formed(texts))

    return count_each


def _downloaded(name: str) -> Encoding:
    import tiktoken

    if name not in (names := tiktoken.list_encoding_names()):
        raise SetupError(f"tiktoken has no encoding {name!r}. It has {', '.join(names)}.")
    try:
        encode = tiktoken.get_encoding(name).encode_ordinary
    except (OSError, ValueError) as error:
        raise SetupError(
            f"tiktoken could not load {name!r} ({error}). It downloads vocabularies: set TIKTOKEN_CACHE_DIR to a "
            f"folder that holds this one, or use {' or '.join(EMBEDDED)}, which are built in."
        ) from error

    def count(text: str) -> int:
        return sum(len(encode(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))

    return lambda texts: list(map(count, texts))
