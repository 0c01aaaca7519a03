"""What an API allows a trim to do. This class has the rules that most share, and each dialect says where it differs."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from trimproxy.dialects.editing import Clip, clipped_member
from trimproxy.dialects.names import Names
from trimproxy.dialects.outgoing import Outgoing
from trimproxy.dialects.request import Request
from trimproxy.trimming.cut import Cut
from trimproxy.trimming.history import History

HeaderList = Sequence[tuple[bytes, bytes]]


class Amendment(Struct, frozen=True):
    """What an edited request needs besides its items, to be accepted."""

    fields: dict[str, bytes] = {}
    flags: HeaderList = ()  # each joins the comma-separated values that the caller gave that header


class Writing:
    names = Names()
    SYSTEM_FOLLOWS_USER = False

    def outgoing(self, request: Request, history: History, cut: Cut) -> Outgoing:
        return Outgoing(request, history, cut, system_follows_user=self.SYSTEM_FOLLOWS_USER)

    def bind(self, kinds: str) -> str:
        """Says which assistant items start a step (A) and which cannot do without the one before (a).

        They come as A, as t if they hold only reasoning, or as c if they may continue an earlier step.
        """
        return kinds.replace("t", "A").replace("c", "A")

    def shortened(self, item: bytes, clip: Clip, *, keep_media: bool) -> bytes:
        return clipped_member(item, self.names.result, self.names.text_type, clip, keep_media=keep_media)

    def passes_whole(self, request: Request, headers: HeaderList) -> bool:
        """Whether the request must not be edited at all."""
        return False

    def may_omit_model(self, request: Request) -> bool:
        return False

    def must_mention_json(self, request: Request) -> bool:
        return False

    def recall_obstacle(self, request: Request, question: int) -> str | None:
        """Why text that lasts only one turn must not be added to this item."""
        return None

    def amend(self, outgoing: Outgoing, first_fresh: Callable[[], int], hint: bool | None) -> Amendment:
        """The last word on an edited request. Steps before `first_fresh()` were written under another cut."""
        return Amendment()

    def hint_from(self, error: bytes) -> bool | None:
        """Whether an upstream's 400 asks for an amendment, or refuses one."""
        return None
