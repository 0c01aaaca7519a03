"""What a dialect consists of, and the rules for editing a request that most dialects share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from trimproxy.dialects import marks
from trimproxy.dialects.answers import Replies, ReplyReader, event_in
from trimproxy.dialects.clipping import Clips
from trimproxy.dialects.custody import Custody
from trimproxy.dialects.decoding import Reading
from trimproxy.dialects.outgoing import Ordering, Outgoing
from trimproxy.dialects.request import Names, Request
from trimproxy.dialects.steps import each_starts_a_step
from trimproxy.dialects.streams import Events, StreamFormat
from trimproxy.json_values import Json, encode

HeaderList = Sequence[tuple[bytes, bytes]]


class Quirks(Struct, frozen=True, gc=False):
    """What an upstream's errors have said of edited requests."""

    # True means that the upstream has asked for the dialect's amendment, False that it has refused it, and None that it
    # has done neither.
    needs_amendment: bool | None = None
    refuses_marks: bool = False  # The upstream has refused a cache mark that the proxy placed.


class Amendment(Struct, frozen=True):
    """What an edited request needs besides its items, to be accepted."""

    fields: dict[str, bytes] = {}
    flags: HeaderList = ()  # Each of these values is added to the comma-separated list in the header of that name.


class Writing:
    """What an API allows a trim to do. These are the usual rules, and each dialect overrides those that differ."""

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
        """Makes the last changes to an edited request, so that the API accepts it.

        The steps ahead of `first_fresh()` were written under an earlier cut, so any reasoning in them that is bound to
        its prefix is void. `is_asked_for` is the upstream's `Quirks.needs_amendment`.
        """
        return Amendment()

    def asks_for_amendment(self, error: bytes) -> bool | None:
        """Says whether an upstream's 400 asks for the amendment or refuses it. None means that it does neither."""
        return None


class Needs(NamedTuple):
    """What a request asks of the model's window."""

    output: int | None = None  # The answer may take this many tokens.
    window: int | None = None  # The request asks for a window of this size, as Ollama's `num_ctx` does.
    # If the server loads models on demand, it would load this one with these options. None means that the request loads
    # no model.
    loads_with: Json | None = None


def _usual_needs(request: Request) -> Needs:
    return Needs(request.max_output(), None, {})


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Dialect:
    name: str  # Policies and the command line use this name.
    vendor: str  # A request that names no model goes to an upstream whose API has the same vendor.

    path: str  # The requests that are trimmed are posted here, below the base URL.
    # This completes a base URL that is only a host. If it is empty, the paths start at the root.
    base_path: str = "/v1"
    hosts: tuple[str, ...] = ()  # An upstream on one of these hosts speaks this API, unless its policy names another.
    # These patterns match the "METHOD /path" of other calls that cannot reach an account's stored data.
    stateless_routes: tuple[str, ...] = ()
    model_path_endings: tuple[str, ...] = ()  # Other calls must name a model if their paths end in one of these.
    # These patterns match the paths that change the server, which are never relayed.
    refused_paths: tuple[str, ...] = ()
    pages_model_list: bool = False  # Its list of models comes in pages, so a model is best looked up by name.

    # The key is sent in the header of this name, in this form.
    key_header: tuple[bytes, bytes] = (b"authorization", b"Bearer %b")
    required_headers: HeaderList = ()

    recognises: Callable[[Json], bool]  # This says whether a saved request holds something that only this API has.
    # This says whether a saved request holds something that is usual in this API, though others allow it.
    resembles: Callable[[Json], bool] = lambda body: False
    reading: Reading
    writing: Writing
    replies: Replies
    stream: StreamFormat
    custody: Custody = field(default_factory=Custody)
    # The server silently cuts a prompt that is too long, unless `Writing.amend` has asked it not to.
    cuts_in_silence: bool = False
    needs: Callable[[Request], Needs] = _usual_needs
    # This gives a question of the proxy's own the same `Needs` as the client's request, so that the server does not
    # have to load the model again.
    loaded_alike: Callable[[Json, Needs], Json] = lambda question, needs: question

    @property
    def names(self) -> Names:
        return self.writing.names

    def read(self, body: bytes) -> Request:
        return Request(self.reading, self.names, body)

    def reply_reader(self, content_type: str, content_encoding: str = "") -> ReplyReader:
        """Makes a reader for the usage and the error of one reply, whole or streamed."""
        return ReplyReader(self.replies, content_type, content_encoding, self.stream)

    def chat_request(self, model: str, system: str | None, messages: Sequence[Json]) -> bytes:
        """Writes a request for a streamed answer. Each message has a `role`, and plain text as its `content`."""
        return encode({"model": model, "stream": True, **self.replies.chat_fields(system, messages)})

    def text_reader(self) -> Callable[[bytes], str]:
        """Makes a function that takes each chunk of an uncompressed stream, and returns what it adds to the answer.

        An empty chunk ends the stream, and gives any text that was still held back.
        """
        events = Events(self.stream)
        return lambda chunk: "".join(self.replies.text_delta(event_in(data)) for data in events.payloads(chunk))
