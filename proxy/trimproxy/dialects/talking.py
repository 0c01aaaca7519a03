"""This goes once the terminal chat uses `Dialect.chat_request`, `Dialect.text_reader` and `error_message`."""

from types import SimpleNamespace

from trimproxy.dialects import DIALECTS
from trimproxy.dialects.answers import error_message

TALKING = {
    name: SimpleNamespace(fields=d.replies.chat_fields, delta=d.replies.text_delta) for name, d in DIALECTS.items()
}
complaint = error_message
