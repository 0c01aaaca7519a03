"""Shortens the tool results in one item to a number of tokens."""

from functools import partial

from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import ends_of

TRIES = 8
CAUTION = 0.97


def shortened(prompt: Prompt, at: int, aim: int) -> tuple[bytes, int]:
    """The item and its tokens: within the aim, or else as small as it can be."""
    key = prompt.sizer.key(prompt.request.hashes[at]), aim
    if (found := prompt.sizer.caches.shortened.get(key)) is None:
        found = _search(prompt, at, aim)
        prompt.sizer.caches.shortened.put(key, found, 300 + len(found[0]))
    return found


def _search(prompt: Prompt, at: int, aim: int) -> tuple[bytes, int]:
    item = prompt.request.raw_item(at)

    def attempt(characters: int, keep_media: bool) -> tuple[bytes, int]:
        short = prompt.sizer.dialect.writing.shortened(
            item, partial(ends_of, characters=characters), keep_media=keep_media
        )
        return short, prompt.sizer.table_of([short])[0].tokens

    least = attempt(0, True)
    keep_media = least[1] <= aim
    if not keep_media and (least := attempt(0, False))[1] >= aim:
        return least
    # Each try counts only about as much text as will be kept, however long the result is.
    characters = 4 * (aim - least[1])
    best = least
    for _ in range(TRIES):
        short, tokens = attempt(characters, keep_media)
        if tokens <= aim:
            if tokens <= best[1] or tokens >= 0.9 * aim:
                return (short, tokens) if tokens >= best[1] else best
            best = short, tokens
        characters = int(CAUTION * characters * (aim - least[1]) / max(1, tokens - least[1]))
    return best
