"""The request that goes upstream: the head, what is carried, what is kept, and the text that the proxy adds."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from trimproxy.dialects.editing import content_of, item_with, with_contents, without_parts
from trimproxy.dialects.request import Piece, Request
from trimproxy.json_values import encode
from trimproxy.trimming.cut import Cut
from trimproxy.trimming.history import SPOKEN, USERS, History

JSON_REMINDER = "Answer in JSON."
_JSON = re.compile(b"json", re.IGNORECASE)
_NEW = -2  # the place of an item that the request did not have; no place follows it


class Outgoing:
    """Items are known by their places in the original request."""

    def __init__(self, request: Request, history: History, cut: Cut, *, system_follows_user: bool) -> None:
        self.request, self._system_follows_user = request, system_follows_user
        self.open_step = history.open_step
        self._kinds, self._start, self._text_type = history.kinds, cut.start, request.names.text_type
        self._head = request.raw_items(0, history.head)
        self._systems = history.systems
        self._has_instructions = request.has_instructions
        self._carried = {at: request.raw_item(at) for at in cut.carried if self._kinds[at] in SPOKEN + "S"}
        for at, item in self._carried.items():
            if self._kinds[at] == "M":
                self._carried[at] = without_parts(item, b'"tool_result"')
        self._edited: dict[int, bytes] = {}
        self._opening: list[str] = []

    def kept(self) -> Iterable[tuple[int, bytes]]:
        """As they came."""
        return enumerate(self.request.raw_items(self._start, len(self.request)), self._start)

    def holds(self, at: int) -> bool:
        return at >= self._start or at in self._carried

    def edit(self, at: int, change: Callable[[bytes], bytes]) -> None:
        if at in self._carried:
            self._carried[at] = change(self._carried[at])
        else:
            self._edited[at] = change(self._item(at))

    def replace(self, items: Mapping[int, bytes]) -> None:
        self._edited |= items

    def append(self, at: int, text: str) -> None:
        self.edit(at, lambda item: with_contents(item, self._text_type, after=encode(text)))

    def add_to_opening(self, text: str) -> None:
        self._opening.append(text)

    def add_to_system(self, text: str) -> None:
        """At the end of the last leading system message, which is made if there is none."""
        for at in reversed(range(self._systems)):
            if content_of(self._head[at]) != b"null":
                self._head[at] = with_contents(self._head[at], self._text_type, after=encode(text))
                return
        self._head.insert(0, item_with("system", encode(text)))
        self._systems += 1
        self._has_instructions = bool(self.request.names.instructions)

    def mention_json(self) -> None:
        """JSON mode is refused unless a message has the word. Instructions in a field of their own do not count."""
        items = (
            item
            for piece in self.pieces()
            for item in (self.request.raw_items(piece.start, piece.stop) if isinstance(piece, range) else piece)
        )
        if not any(map(_JSON.search, islice(items, self._has_instructions, None))):
            self.add_to_opening(JSON_REMINDER)

    def pieces(self) -> list[Piece]:
        end = len(self._kinds)
        reached = end - len(self._kinds[self._start :].lstrip(USERS))
        front = [*self._carried.items(), *[(at, self._item(at)) for at in range(self._start, reached)]]
        if self._system_follows_user:
            front.sort(key=lambda placed: self._kinds[placed[0]] == "S")
        pieces: list[Piece] = [self._head + self._merged(self._with_opening(front))]
        for at in sorted(self._edited):
            if at >= reached:
                pieces += range(reached, at), [self._edited[at]]
                reached = at + 1
        return list(filter(None, [*pieces, range(reached, end)]))

    def body(self, pieces: list[Piece], fields: Mapping[str, bytes]) -> bytes:
        return self.request.rewritten(pieces, has_instructions=self._has_instructions, fields=fields)

    def _item(self, at: int) -> bytes:
        return self._edited.get(at) or self.request.raw_item(at)

    def _with_opening(self, front: list[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
        if not self._opening:
            return front
        text = encode("\n\n".join(self._opening))
        for number, (at, item) in enumerate(front):
            if self._kinds[at] != "S":
                front[number] = at, with_contents(item, self._text_type, before=text)
                return front
        return [(_NEW, item_with("user", text)), *front]

    def _merged(self, front: list[tuple[int, bytes]]) -> list[bytes]:
        """User messages that the cut brought together become one, because strict templates want roles to alternate."""
        items: list[bytes] = []
        last_user, previous, is_apart = None, _NEW, False
        for at, item in front:
            is_apart, previous = is_apart or at != previous + 1, at
            if at == _NEW or self._kinds[at] != "S":
                if is_apart and last_user is not None:
                    item = with_contents(item, self._text_type, before=content_of(items.pop(last_user)))
                last_user, is_apart = len(items), False
            items.append(item)
        return items
