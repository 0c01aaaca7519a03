"""A summary that needs no model: the user's own words, then a line for each tool call as room allows."""

import re
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from trimproxy.cache import Cache
from trimproxy.content import Counter, Message
from trimproxy.fitting.block import Block, Source
from trimproxy.fitting.plan import Plan
from trimproxy.fitting.prompt import BLANK_LINE_TOKENS
from trimproxy.fitting.quoting import ends_of, quote, shrunk, tagged
from trimproxy.offload import offload
from trimproxy.trimming.history import SPOKEN
from trimproxy.upstream.call import Call

CALL_CHARACTERS = 160
OPENING_SHARE = 0.5
LONG_MESSAGE_SHARE = 0.4  # the most that one message takes where others want room
GAP = "[…]"


class Extract:
    source: Source = "extract"

    def __init__(self) -> None:
        self._texts: Cache[tuple[object, ...], str] = Cache(8 << 20)

    def applies(self, plan: Plan) -> bool:
        return bool(plan.rules.summary and plan.dropped)

    async def block(self, call: Call, plan: Plan, earlier: Sequence[Block]) -> Block | None:
        prompt, cut = plan.prompt, plan.cut
        kinds, counter = prompt.history.kinds, prompt.counter
        start, allowance = prompt.history.head, plan.allowances().summary - prompt.joining_tokens()
        if summary := next((block for block in earlier if block.source == "summary"), None):
            if summary.state != "failed":
                return None
            start += summary.messages
            allowance -= counter.text(summary.text) + BLANK_LINE_TOKENS if summary.text else 0
        content = sha256(prompt.table.content(start, cut.start)).digest()
        key = call.caller.tenant, content, hash(tuple(at - start for at in cut.carried)), allowance, counter
        if (text := self._texts.get(key)) is None:
            dropped = sorted(set(range(start, cut.start)).difference(cut.carried))
            spoken, steps = [at for at in dropped if kinds[at] in SPOKEN], [at for at in dropped if kinds[at] in "Aa"]
            text = await offload(True, extract, prompt.request.message, spoken, steps, allowance, counter) or ""
            self._texts.put(key, text, 500 + 4 * len(text))
        return Block("extract", text, state="extract")


def extract(
    message: Callable[[int], Message], spoken: Sequence[int], steps: Sequence[int], allowance: int, counter: Counter
) -> str | None:
    """A block of at most `allowance` tokens, from the user's messages and the assistant's at these places."""
    room = allowance - counter.text(tagged("extract", GAP + "\n"))
    if room <= 0:
        return None

    def size(line: str) -> int:
        return counter.text(line + "\n")

    def words(at: int, most: int) -> str:
        text = "\n".join(message(at).texts)
        line, _ = shrunk(lambda kept: quote("user", ends_of(text, kept)), min(len(text), 8 * most), most, size)
        return line if text else ""

    def calls(at: int) -> str:
        lines = (re.sub(r"\s+", " ", f"{call.name} {call.arguments[:CALL_CHARACTERS]}") for call in message(at).calls)
        return "\n".join(quote("call", line) for line in lines)

    def fill(chosen: dict[int, str], places: Iterable[int], line_at: Callable[[int], str], left: int) -> int:
        """Returns the room that is left."""
        for at in places:
            if at not in chosen:
                if (tokens := size(line) if (line := line_at(at)) else 0) > left:
                    break
                chosen[at] = line
                left -= tokens
        return left

    said: dict[int, str] = {}
    left = fill(said, spoken, lambda at: words(at, 2 * room), room)
    if len(said) < len(spoken):
        said, opening = {}, int(OPENING_SHARE * room)
        most = room if len(spoken) == 1 else int(LONG_MESSAGE_SHARE * room)
        left = room - opening + fill(said, spoken, lambda at: words(at, most), opening)
        left = fill(said, reversed(spoken), lambda at: words(at, most), left)
    gap = next((at for at in spoken if at not in said), None)
    done: dict[int, str] = {}
    fill(done, reversed(steps), calls, left)

    lines = [line for _, line in sorted([*said.items(), *([] if gap is None else [(gap, GAP)])]) if line]
    lines += [line for _, line in sorted(done.items()) if line]
    while lines and lines != [GAP]:  # the whole can count more than its parts did
        if counter.text(text := tagged("extract", "\n".join(lines))) <= allowance:
            return text
        lines.pop()
    return None
