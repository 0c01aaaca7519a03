"""Meets an upstream's caps on media and bytes, ahead of planning.

The history is replayed from its start. Whenever it passes a cap, the oldest media give way to markers until half the
room is free. So a longer history makes the same choices, and the prefix holds for many requests. If that is not
enough, the token budget is lowered and the planner does the rest.
"""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trimproxy.cache import Cache
from trimproxy.content import Media
from trimproxy.dialects import Request
from trimproxy.dialects.media import without_citations, without_media
from trimproxy.fitting.budget import Budget, Measure
from trimproxy.fitting.prompt import Prompt, prompt_of

SHARE_KEPT = 0.5  # A step leaves media this share of their room.
MOST_BYTES_A_TOKEN = 6  # This bounds the text that the token budget lets through, with its JSON.
CACHE_BYTES = 16 << 20
ENTRY_BYTES = 500

Amounts = Mapping[Measure, int]


class Capped(NamedTuple):
    prompt: Prompt
    budget: Budget
    media_removed: int = 0


class _Item(NamedTuple):
    is_users: bool  # The user sent it, and no tool did.
    amounts: Amounts  # This is what it holds as it came.
    freed: Amounts  # Markers would take this much away.
    with_markers: bytes


def amounts_of(media: Sequence[Media]) -> dict[Measure, int]:
    images, pages = sum([one.kind == "image" for one in media]), sum([one.pages for one in media])
    return {"images": images, "pages": pages, "pages and images": pages + images, "attachments": len(media)}


class Capper:
    """Looks into each item only once. Threads may share it."""

    def __init__(self) -> None:
        self._items: Cache[tuple[str, int], _Item] = Cache(CACHE_BYTES)

    def capped(self, prompt: Prompt, budget: Budget) -> Capped:
        """Returns the prompt and the budget to plan with. Every message keeps its place."""
        request, caps = prompt.request, dict(budget.caps)
        if len(request.body) <= caps.get("bytes", 0):
            del caps["bytes"]
        if not (caps and len(request)):
            return Capped(prompt, budget)
        items = [self._item(prompt, at) for at in range(len(request))]
        if "bytes" in caps:
            caps["bytes"] -= request.size_to_count([])  # The tools and the settings take their share first.
        most_text = None if budget.ours is None else MOST_BYTES_A_TOKEN * budget.ours
        gone = _giving_way(items, caps, most_text)
        if gone:
            prompt = prompt_of(prompt.dialect.read(_body(request, items, gone)), prompt.sizer)
        for measure, cap in caps.items():
            left = [item.amounts[measure] for item in items]
            for at in gone:
                left[at] -= items[at].freed[measure]
            budget = _lowered(budget, prompt, left, cap)
        return Capped(prompt, budget, sum([items[at].freed["attachments"] for at in gone]))

    def _item(self, prompt: Prompt, at: int) -> _Item:
        key = prompt.dialect.name, prompt.request.hashes[at]
        if (item := self._items.get(key)) is None:
            item = _looked_into(prompt.request, at)
            self._items.put(key, item, ENTRY_BYTES + len(item.with_markers))
        return item


def _looked_into(request: Request, at: int) -> _Item:
    whole, message = request.raw_item(at), request.message(at)
    is_users = message.role == "user" and not message.results
    amounts = amounts_of(message.media)
    amounts["bytes"] = len(whole)
    if message.media and message.role != "system" and (with_markers := without_media(whole, request.names)) != whole:
        return _Item(is_users, amounts, {**amounts, "bytes": max(0, len(whole) - len(with_markers))}, with_markers)
    return _Item(is_users, amounts, {}, b"")


def _giving_way(items: Sequence[_Item], caps: Amounts, most_text: int | None) -> set[int]:
    """Replays the history, and returns the places of the items whose media are replaced."""
    gone: set[int] = set()
    shown: deque[int] = deque()  # These items still have their media, oldest first.
    held: Counter[Measure] = Counter()
    rooms, text, question, last = dict(caps), 0, -1, len(items) - 1

    def exceeded(share: float) -> list[Measure]:
        return [measure for measure, room in rooms.items() if held[measure] > share * room]

    def give_way(places: Sequence[int], measure: Measure, share: float) -> None:
        for place in places:
            if held[measure] <= share * rooms[measure]:
                return
            if items[place].freed[measure]:
                gone.add(place)
                shown.remove(place)
                held.subtract(items[place].freed)

    for at, item in enumerate(items):
        question = at if item.is_users else question
        if "bytes" in caps:  # Media get the bytes that the text leaves.
            text += item.amounts["bytes"] - item.freed.get("bytes", 0)
            rooms["bytes"] = max(0, caps["bytes"] - min(text, most_text or text))
        if item.freed:
            # What exceeds a cap by itself cannot stay, whatever else goes. But what the user has just sent is never
            # withheld: the upstream's refusal tells them more than a marker would.
            is_hopeless = any(item.freed[measure] > cap for measure, cap in caps.items())
            if is_hopeless and not at == question == last:
                gone.add(at)
                continue
            shown.append(at)
            held.update(item.freed)
        for measure in exceeded(1) if shown else ():
            give_way([place for place in shown if place not in (question, at)], measure, SHARE_KEPT)
            give_way([place for place in shown if place != at], measure, 1)
    return gone


def _body(request: Request, items: Sequence[_Item], gone: set[int]) -> bytes:
    files = [at for at in gone if items[at].freed["attachments"] > items[at].freed["images"]]
    first_file = min(files, default=len(items))
    edited = [items[at].with_markers if at in gone else request.raw_item(at) for at in range(len(items))]
    edited[first_file:] = map(without_citations, edited[first_file:])
    return request.rewritten([edited], has_instructions=request.has_instructions, fields={})


def _lowered(budget: Budget, prompt: Prompt, amounts: Sequence[int], cap: int) -> Budget:
    """Lowers the budget to the tokens that the history had as it passed the cap, which no later message changes."""
    if sum(amounts) <= cap or (amounts[-1] > cap and prompt.request.message(len(amounts) - 1).media):
        return budget  # It fits, or no cut can help.
    tokens = prompt.overhead.tokens
    for amount, size in zip(amounts, prompt.history.sizes, strict=True):
        if amount > cap:
            tokens += size * max(0, cap) // amount if amount else 0
            break
        cap -= amount
        tokens += size
    lowered = max(1, budget.theirs(tokens))
    return replace(budget, tokens=min(lowered, budget.tokens or lowered), spare_window=0)
