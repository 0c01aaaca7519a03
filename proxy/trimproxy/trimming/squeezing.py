"""Shares a space among texts: the small ones stay whole, and the large ones split what is left."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter

from msgspec.structs import replace

from trimproxy.trimming.cut import SMALLEST_SHORTENED, Line, Part


def tokens_of(texts: Iterable[Part | Line]) -> int:
    return sum([text.tokens for text in texts])


def halves(first: int, second: int, space: int) -> tuple[int, int]:
    """Shares a space between two sizes. Each may have half, and also what the other leaves of its half."""
    first = max(0, min(first, max(space // 2, space - second)))
    return first, max(0, min(second, space - first))


def squeeze(sizes: Mapping[int, int], space: int, shortened: Callable[[int, int], int]) -> tuple[dict[int, int], int]:
    """Returns the aim of each message that is shortened, and the total. That may exceed the space."""
    if (total := sum(sizes.values())) <= space:
        return {}, total
    aims, total, left = {}, 0, len(sizes)
    for at, size in sorted(sizes.items(), key=itemgetter(1)):
        aim = (space - total) // left if total < space else 0
        if size > max(aim, SMALLEST_SHORTENED) and (shorter := shortened(at, aim)) < size:
            aims[at], size = aim, shorter
        total, left = total + size, left - 1
    return aims, total


def fill(newest_first: Iterable[Part], space: int, largest_claim: float) -> list[Part]:
    """Picks the newest parts that the space holds, each with the size that it may take.

    A large part claims only `largest_claim` of the space before older parts get their turn.
    """
    picked, claimed = [], 0
    largest = max(SMALLEST_SHORTENED, int(largest_claim * space))
    for part in newest_first:
        if (claimed := claimed + min(part.tokens, largest)) > space:
            break
        picked.append(part)
    if tokens_of(picked) <= space:
        return picked
    aims, _ = squeeze({number: part.tokens for number, part in enumerate(picked)}, space, lambda _, aim: aim)
    return [replace(part, tokens=aims[number]) if number in aims else part for number, part in enumerate(picked)]
