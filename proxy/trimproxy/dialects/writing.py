"""What an API allows a trim to do. This class has the rules that most share, and each dialect says where it differs."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from trimproxy.dialects import marks
from trimproxy.dialects.clipping import Clips
from trimproxy.dialects.names import Names
from trimproxy.dialects.outgoing import Ordering, Outgoing
from trimproxy.dialects.request import Request
from trimproxy.trimming.kinds import each_starts_a_step

HeaderList = Sequence[tuple[bytes, bytes]]


class Quirks(Struct, frozen=True, gc=False):
    """What an upstream's errors have said of edited requests."""

    needs_amendment: bool | None = None  # It has asked for the dialect's amendment, or refused it, or done neither.
    refuses_marks: bool = False  # It takes no cache mark where the proxy puts one.


class Amendment(Struct, frozen=True):
    """What an edited request needs besides its items, to be accepted."""

    fields: dict[str, bytes] = {}
    flags: HeaderList = ()  # Each joins the comma-separated values that the caller gave that header.


class Writing:
    names = Names()
    removes_void_reasoning = False  # `amend` removes the reasoning that a cut has made void, and so frees its room.
    ordering = Ordering()

    def join_steps(self, kinds: str) -> str:
        """Joins each assistant item that cannot do without the one before to that one's step."""
        return each_starts_a_step(kinds)

    def shortened(self, item: bytes, clips: Clips) -> bytes:
        """Shortens an item's long texts. What the user says beside tool results is left whole."""
        raise NotImplementedError

    def may_clip_reasoning(self, request: Request) -> bool:
        return True

    def may_omit_model(self, request: Request) -> bool:
        return False

    def must_mention_json(self, request: Request) -> bool:
        return False

    def binds_reasoning(self, request: Request) -> bool:
        """Says whether the model's reasoning is lost once anything ahead of it has changed."""
        return False

    def has_bound_reasoning(self, request: Request, quirks: Quirks) -> bool:
        """Says whether this conversation has reasoning that would be lost if anything ahead of it changed."""
        return False

    def recall_obstacle(self, request: Request, question: int, quirks: Quirks) -> str | None:
        """Says why text that lasts only one turn must not be added to this item, if there is a reason."""
        if self.has_bound_reasoning(request, quirks):
            return "signed-thinking"
        return marks.obstacle_to_quotes(request, question, may_mark=not quirks.refuses_marks)

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], is_asked_for: bool | None) -> Amendment:
        """Has the last word on an edited request. Steps ahead of `first_fresh()` were written under another cut."""
        return Amendment()

    def asks_for_amendment(self, error: bytes) -> bool | None:
        """Says whether an upstream's 400 asks for the amendment or refuses it. None means that it does neither."""
        return None
