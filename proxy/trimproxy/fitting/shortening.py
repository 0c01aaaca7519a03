"""Shortens one item to a number of tokens. The result depends on that item and that number alone."""

from functools import partial

from trimproxy.dialects.clipping import Clips
from trimproxy.dialects.media import without_media
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import ends_of

TRIES = 8
CAUTION = 0.97
NEAR_ENOUGH = 0.9
CHARACTERS_A_TOKEN = 4
RESULT_ADVICE = " A narrower call returns them."
ARGUMENT_ADVICE = " The call ran in full."


def shortened(prompt: Prompt, at: int, aim: int) -> tuple[bytes, int]:
    """Returns the item and its tokens. It is within the aim, or else as small as it can be."""
    cache, key = prompt.sizer.caches.shortened, (prompt.sizer.key(prompt.request.hashes[at]), aim)
    if (found := cache.get(key)) is None:
        found = _search(prompt, at, aim)
        cache.put(key, found, 300 + len(found[0]))
    return found


def _search(prompt: Prompt, at: int, aim: int) -> tuple[bytes, int]:
    item, row = prompt.request.raw_item(at), prompt.table[at]

    def attempt(characters: int, keeps_media: bool) -> tuple[bytes, int]:
        clip = partial(ends_of, characters=characters)
        clips = Clips(
            text=clip,
            result=partial(clip, advice=RESULT_ADVICE),
            argument=partial(clip, advice=ARGUMENT_ADVICE),
            reasoning=partial(ends_of, characters=characters // 4),
            characters=characters,
        )
        short = prompt.dialect.writing.shortened(
            item if keeps_media else without_media(item, prompt.request.names), clips
        )
        return short, prompt.sizer.table_of([short])[0].tokens

    # Media stay only if they leave the text half of the aim.
    least = attempt(0, keeps_media=True)
    keeps_media = not row.has_allowance or least[1] <= aim // 2
    if not keeps_media:
        least = attempt(0, keeps_media=False)
    if least[1] >= aim:
        return least
    # Each try counts only about as much text as will be kept, however long the item is.
    characters, best = CHARACTERS_A_TOKEN * (aim - least[1]), least
    for _ in range(TRIES):
        short, tokens = attempt(characters, keeps_media)
        if tokens <= aim:
            if tokens <= best[1] or tokens >= NEAR_ENOUGH * aim:
                return (short, tokens) if tokens >= best[1] else best
            best = short, tokens
        characters = int(CAUTION * characters * (aim - least[1]) / max(1, tokens - least[1]))
    return best
