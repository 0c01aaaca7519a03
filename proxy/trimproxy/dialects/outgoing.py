"""The request that goes upstream: the head, the opening messages, the tail, and the text that the proxy adds."""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice, pairwise
from typing import NamedTuple

from trimproxy.dialects import marks, raw
from trimproxy.dialects.editing import content_of, item_with, with_contents, without_parts
from trimproxy.dialects.marks import CacheMark
from trimproxy.dialects.request import Piece, Request
from trimproxy.json_values import as_string, encode
from trimproxy.trimming.cut import Cut
from trimproxy.trimming.history import History

JSON_REMINDER = "Answer in JSON."
_JSON = re.compile(b"json", re.IGNORECASE)


class Ordering(NamedTuple):
    """An API's rules for the messages that a cut brings together."""

    system_follows_user: bool = False  # A system message with text may stand only after a user message.
    # This says whether the second of two items makes the first obsolete, and may not stand right after it.
    replaces: Callable[[bytes, bytes], bool] | None = None
    merged_lists: tuple[str, ...] = ()  # When two user messages become one, these fields are joined, like the content.


class Outgoing:
    """Collects the edits to a request. Each item is known by its place in the original request."""

    def __init__(self, request: Request, history: History, cut: Cut, ordering: Ordering) -> None:
        self.request, self.history, self.cut, self._ordering = request, history, cut, ordering
        self._head = request.raw_items(0, history.head)
        self._systems = history.systems
        self._has_instructions = request.has_instructions
        self._edited: dict[int, bytes] = {}
        self._before: list[str] = []
        self._after: list[str] = []
        # These cache marks go at the end of the text that is added before the opening, of the text that is added after
        # it, and of the whole opening.
        self._before_mark: CacheMark | None = None
        self._after_mark: CacheMark | None = None
        self._opening_mark: CacheMark | None = None
        self.has_placed_mark = False

    def steps(self) -> Iterator[tuple[int, bytes]]:
        """Yields the linked messages and the tail, as they came."""
        yield from ((at, self.request.raw_item(at)) for at in self.cut.linked)
        yield from enumerate(self.request.raw_items(self.cut.start, len(self.request)), self.cut.start)

    def replace(self, at: int, item: bytes) -> None:
        """Sends this in place of an item. An item of the head must be replaced before any text is added."""
        if at < self.history.head:
            self._head[at] = item
        else:
            self._edited[at] = item

    def edit(self, at: int, change: Callable[[bytes], bytes]) -> None:
        self._edited[at] = change(self._item(at))

    def add_before_words(self, at: int, text: str) -> None:
        """Puts this text ahead of what the user says in this message."""
        self.edit(at, lambda item: self._with_text(item, before=text))

    def add_before_opening(self, text: str) -> None:
        """Begins the first user message with this text. One is made if the cut has left none."""
        self._before.append(text)

    def add_after_opening(self, text: str) -> None:
        """Ends the last of the carried user messages with this text."""
        self._after.append(text)

    def add_to_system(self, text: str) -> None:
        """Ends the last leading system message with this text. One is made if there is none."""
        eligible = int(self._has_instructions) if self._ordering.system_follows_user else self._systems
        for at in reversed(range(eligible)):
            if content_of(self._head[at]) != b"null":
                self._head[at] = self._with_text(self._head[at], after=text)
                return
        self._head.insert(0, item_with("system", encode(text)))
        self._systems += 1
        self._has_instructions = bool(self.request.names.instructions)

    def mention_json(self) -> None:
        """Adds the word "JSON" if the cut has dropped it.

        JSON mode is refused unless a message has the word, and instructions in a field of their own do not count.
        """
        # Only the opening is searched. Otherwise a later mention would make ours vanish, which would change the cached
        # prefix.
        items = self._head + self._opening()[0]
        if not any(map(_JSON.search, islice(items, self._has_instructions, None))):
            self.add_before_opening(JSON_REMINDER)

    def keep_dropped_marks(self) -> None:
        """Moves cache marks from dropped messages to the text that stands for them.

        The messages that were dropped before the carried ones, and those after, each pass on their first mark.
        """
        if not (self._before or self._after):
            return
        head, start = self.history.head, self.cut.start
        turn = start if self.cut.turn is None else self.cut.turn
        if self._before:
            self._before_mark = self._first_dropped_mark(head, turn)
        if self._after:
            self._after_mark = self._first_dropped_mark(turn, start)
        self.has_placed_mark = bool(self._before_mark or self._after_mark)

    def mark_ahead_of(self, question: int) -> None:
        """Puts a cache mark ahead of this message, which is about to get text that the next turn will lack."""
        first_step, names = self._first_step(), self.request.names
        # If the question is in the opening, all that precedes it is new with this cut, so no cache entry is lost.
        if question < first_step or (mark := marks.mark_for_quotes(self.request, question)) is None:
            return
        self.edit(question, marks.without_marks)
        self.has_placed_mark = True
        for at in reversed(range(first_step, question)):
            if marked := marks.with_end_marked(self._item(at), mark, names):
                self.replace(at, marked)
                return
        self._opening_mark = mark

    def pieces(self) -> list[Piece]:
        opening, reached = self._opening()
        pieces: list[Piece] = [self._without_outdated(self._head + opening)]
        for at in sorted(self._edited):
            if at >= reached:
                pieces += range(reached, at), [self._edited[at]]
                reached = at + 1
        return list(filter(None, [*pieces, range(reached, len(self.history))]))

    def body(self, pieces: list[Piece], fields: dict[str, bytes]) -> bytes:
        return self.request.rewritten(pieces, has_instructions=self._has_instructions, fields=fields)

    def _item(self, at: int) -> bytes:
        return self._edited.get(at) or self.request.raw_item(at)

    def _first_dropped_mark(self, start: int, end: int) -> CacheMark | None:
        kept = sorted([at for at in (*self.cut.carried, *self.cut.linked) if start <= at < end])
        for before, after in pairwise([start - 1, *kept, end]):
            if before + 1 < after and (mark := marks.first_mark(self.request, before + 1, after)):
                return mark
        return None

    def _with_text(self, item: bytes, before: str = "", after: str = "", mark: CacheMark | None = None) -> bytes:
        """Adds text around an item's content. Text that has a cache mark becomes a part of its own."""
        text_type = self.request.names.text_type

        def content(text: str) -> bytes:
            return raw.array([mark.on(encode({"type": text_type, "text": text}))]) if mark and text else encode(text)

        return with_contents(item, text_type, before=content(before), after=content(after))

    def _first_step(self) -> int:
        """Returns the place at which the tail goes on after the opening."""
        history, at = self.history, self.cut.start
        while not self.cut.linked and at < len(history) and history.is_user(at):
            at += 1
        return at

    def _opening(self) -> tuple[list[bytes], int]:
        """Returns what stands between the head and the first step of the tail, and where that step is."""
        history, cut, reached = self.history, self.cut, self._first_step()
        places = [*cut.carried, *range(cut.start, reached)]
        systems = [self._item(at) for at in places if history.is_system(at)]
        users = self._merged([at for at in places if not history.is_system(at)])
        before, after = "\n\n".join(self._before), "\n\n".join(self._after)
        if not users and (before or after):
            users = [item_with("user", b'""')]
        if before:
            users[0] = self._with_text(users[0], before=before, mark=self._before_mark)
        if after:
            users[-1] = self._with_text(users[-1], after=after, mark=self._after_mark)
        if users and self._opening_mark:
            users[-1] = marks.with_end_marked(users[-1], self._opening_mark, self.request.names) or users[-1]
        opening = users + systems if self._ordering.system_follows_user else systems + users
        return opening + [self._item(at) for at in cut.linked], reached

    def _merged(self, places: list[int]) -> list[bytes]:
        """Joins user messages that the cut has made neighbours, because strict templates want roles to alternate."""
        groups: list[list[bytes]] = []
        for number, at in enumerate(places):
            item = self._item(at) if self.history.is_user(at) else without_parts(self._item(at), b'"tool_result"')
            is_apart = number > 0 and at != places[number - 1] + 1
            # An item with no role, such as one agent's message to another, has parts that no other item takes.
            if is_apart and "role" in raw.members(groups[-1][-1]):
                groups[-1].append(item)
            else:
                groups.append([item])
        return [reduce(self._joined, self._with_speakers_shown(group)) for group in groups]

    def _with_speakers_shown(self, items: list[bytes]) -> list[bytes]:
        """Moves the names into the text when different speakers are joined, since a message has only one `name`."""
        if len(items) == 1:
            return items
        names = [as_string(raw.value(raw.members(item).get("name", b"null"))) for item in items]
        if len(set(names)) == 1:
            return items
        return [
            self._with_text(raw.without_member(item, "name"), before=f"{name or 'user'}:")
            for item, name in zip(items, names, strict=True)
        ]

    def _joined(self, earlier: bytes, later: bytes) -> bytes:
        item = with_contents(later, self.request.names.text_type, before=content_of(earlier))
        for name in self._ordering.merged_lists:
            lists = [raw.members(each).get(name, b"") for each in (earlier, later)]
            if elements := [element for listed in lists for element in raw.elements(listed)]:
                item = raw.with_members(item, {name: raw.array(elements)})
        return item

    def _without_outdated(self, items: list[bytes]) -> list[bytes]:
        if (replaces := self._ordering.replaces) is None or not self.cut.carried:
            return items
        return [item for item, following in zip(items, [*items[1:], b""], strict=True) if not replaces(item, following)]
