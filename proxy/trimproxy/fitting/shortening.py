"""Shortens one item to a number of tokens. The result depends on that item and that number alone."""

from functools import partial

from trimproxy.dialects.clipping import Clips
from trimproxy.dialects.media import without_media
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.ladder import rung_above, rung_below
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.quoting import ends_of
from trimproxy.fitting.reserves import WORKING_SHARE
from trimproxy.trimming.squeezing import squeeze

TRIES = 8
CAUTION = 0.97
NEAR_ENOUGH = 0.9
CHARACTERS_A_TOKEN = 4
AIM_RUNGS = 32
RESULT_ADVICE = " A narrower call returns them."
ARGUMENT_ADVICE = " The call ran in full."


def shortened(prompt: Prompt, at: int, aim: int) -> tuple[bytes, int]:
    """Returns the item and its tokens. It is within the aim, or else as small as it can be."""
    clips_reasoning = prompt.dialect.writing.may_clip_reasoning(prompt.request)
    cache = prompt.sizer.caches.shortened
    key = prompt.sizer.key(hash((prompt.request.hashes[at], clips_reasoning))), aim
    if (found := cache.get(key)) is None:
        found = _search(prompt, at, aim, clips_reasoning)
        cache.put(key, found, 300 + len(found[0]))
    return found


def aims_to_fit(prompt: Prompt, budget: Budget, room: int) -> dict[int, int]:
    """Says how far to shorten the instructions and the newest user message, if they leave too little of the room.

    The largest is shortened first. The aims are rounded, so that they hold while the conversation grows.
    """
    history, working = prompt.history, int(WORKING_SHARE * (budget.ours or 0))
    question = history.last_spoken(history.head, len(history))
    sizes = {at: history.sizes[at] for at in range(history.systems)}
    room -= history.head_tokens - sum(sizes.values()) + prompt.reminders.largest
    newest_step = 0
    if question is not None:
        sizes[question], newest_step = prompt.question_tokens(), history.tokens_from(question + 1)
    if sum(sizes.values()) + min(newest_step, working // 4) <= room:
        return {}
    rest = history.tokens - history.head_tokens - prompt.question_tokens()
    space = room - min(working, int(rung_above(rest, 1)), room // 2)

    def rounded(aim: int) -> int:
        return int(rung_below(aim, AIM_RUNGS))

    aims, _ = squeeze(sizes, space, lambda at, aim: shortened(prompt, at, rounded(aim))[1])
    return {at: rounded(aim) for at, aim in aims.items()}


def _search(prompt: Prompt, at: int, aim: int, clips_reasoning: bool) -> tuple[bytes, int]:
    item, row = prompt.request.raw_item(at), prompt.table[at]

    def attempt(characters: int, keeps_media: bool) -> tuple[bytes, int]:
        clip = partial(ends_of, characters=characters)
        clips = Clips(
            text=clip,
            result=partial(clip, advice=RESULT_ADVICE),
            argument=partial(clip, advice=ARGUMENT_ADVICE),
            reasoning=partial(ends_of, characters=characters // 4) if clips_reasoning else None,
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
