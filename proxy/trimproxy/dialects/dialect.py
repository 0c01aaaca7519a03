"""What a dialect consists of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trimproxy.dialects.custody import Custody
from trimproxy.dialects.names import Names
from trimproxy.dialects.protocols import Reading, Replies
from trimproxy.dialects.reports import ReplyReader
from trimproxy.dialects.request import Request
from trimproxy.dialects.streams import StreamFormat, TextReader
from trimproxy.dialects.writing import HeaderList, Writing
from trimproxy.json_values import Json, encode


class Needs(NamedTuple):
    """What a request asks of the model's window."""

    output: int | None = None  # The answer may take this many tokens.
    window: int | None = None  # It asks for a window of its own, of this size.
    # If the server loads models on demand, it loads this one with these options. None means that it need not.
    loads_with: Json | None = None


def _usual_needs(request: Request) -> Needs:
    return Needs(request.max_output(), None, {})


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Dialect:
    name: str  # as a policy and the command line spell it
    vendor: str  # a request that names no model goes to an upstream with an API of the same vendor

    path: str  # where the requests that are trimmed are posted, below the base URL
    base_path: str = "/v1"  # completes a base URL that is only a host; if empty, the paths start at the root
    hosts: tuple[str, ...] = ()  # an upstream on one of these speaks this API, unless its policy names another
    stateless_routes: tuple[str, ...] = ()  # patterns for the "METHOD /path" of other calls that reach no stored data
    model_path_endings: tuple[str, ...] = ()  # how the paths end of other calls that must name a model
    refused_paths: tuple[str, ...] = ()  # patterns for the paths that change the server, and are never relayed
    pages_model_list: bool = False  # its list of models comes in pages, so a model is best looked up by name

    key_header: tuple[bytes, bytes] = (b"authorization", b"Bearer %b")  # the name, and the form of the value
    required_headers: HeaderList = ()

    recognises: Callable[[Json], bool]  # whether a saved request holds something that only this API has
    resembles: Callable[[Json], bool] = lambda body: False  # whether it holds what is only usual in this API
    precedence: int = 0  # of two dialects that recognise a saved request, the one with more gets it
    reading: Reading
    writing: Writing
    replies: Replies
    stream: StreamFormat
    custody: Custody = field(default_factory=Custody)
    # Says whether an event's data only opens a stream, and holds neither output nor an error.
    is_opening: Callable[[bytes], bool] = lambda data: False
    # Its server cuts a prompt that is too long, unless the request has the dialect's amendment.
    cuts_in_silence: bool = False
    needs: Callable[[Request], Needs] = _usual_needs
    # Makes a question of the proxy's use the model as a request with these needs has it loaded.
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

    def text_reader(self) -> TextReader:
        """Makes a reader for the text of one streamed answer."""
        return TextReader(self.stream, self.replies.text_delta)
