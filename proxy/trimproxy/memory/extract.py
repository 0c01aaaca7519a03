"""A summary that needs no model: the user's own words, then a line for each tool call as room allows."""

import re
from collections.abc import Callable, Iterable, Sequence

from trimproxy.content import Counter, Message
from trimproxy.memory.blocks import block, ends_of, quote, shrunk

CALL_CHARACTERS = 160
OPENING_SHARE = 0.5
LONG_MESSAGE_SHARE = 0.4  # the most that one message takes where others want room
GAP = "[…]"


def extract(
    message: Callable[[int], Message], spoken: Sequence[int], steps: Sequence[int], allowance: int, counter: Counter
) -> str | None:
    """A block of at most `allowance` tokens, from the user's messages and the assistant's at these places."""
    room = allowance - counter.text(block("extract", GAP + "\n"))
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
        if counter.text(text := block("extract", "\n".join(lines))) <= allowance:
            return text
        lines.pop()
    return None
