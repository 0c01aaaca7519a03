"""One request's file: a JSON object with what is known about it, its body as received, and its body as sent.

The body as received is under `request`, so any command that reads a saved request reads a capture too.
"""

from pathlib import Path

import msgspec
from msgspec import Struct

from trimproxy.captures import folder
from trimproxy.captures.redacting import without_keys, without_secret_fields
from trimproxy.dialects import DIALECTS, raw
from trimproxy.exchange import Exchange
from trimproxy.explaining.explanation import Explanation, describe_messages, figures_of
from trimproxy.explaining.trial import LearntThen, RealCall
from trimproxy.json_values import encode, parse
from trimproxy.ledger.record import Record
from trimproxy.ledger.recording import conversation_mark
from trimproxy.policy.names import storable
from trimproxy.refusal import Refusal, SetupError
from trimproxy.saved import SavedConversation
from trimproxy.upstream.call import Call
from trimproxy.upstream.headers import KEY_HEADERS


class About(RealCall, kw_only=True):
    """What is known about a captured request, besides its bodies."""

    id: str
    at: float  # The request ended this many seconds after the epoch.
    status: int
    conversation: str  # This is its name in the log.
    was_sent: bool  # It was not, if the proxy refused it as over budget.
    shadow: bool  # The figures say what would have been trimmed.
    has_history: bool  # It has none if the upstream holds the conversation.


class Capture(Struct):
    about: About
    request: bytes
    sent: bytes

    def explanation(self) -> Explanation:
        explanation = msgspec.structs.replace(self.about.figures, body=self.sent.decode(errors="replace"))
        describe_messages(explanation, DIALECTS[explanation.api].read(self.request))
        return explanation

    def report(self) -> bytes:
        """Writes an explanation's fields as JSON, with those about the request and its body as received."""
        about = msgspec.structs.asdict(self.about)
        del about["figures"], about["learnt"]
        fields = about | msgspec.structs.asdict(self.explanation()) | {"request": self.request.decode(errors="replace")}
        return encode(msgspec.to_builtins(fields))

    def as_saved(self) -> SavedConversation:
        about = self.about
        where, api = f"Request {about.id}", about.figures.api
        return SavedConversation(where, self.request, api, about.id, about.at, real_call=about)


def file_for(exchange: Exchange, record: Record, admin_key: str) -> bytes:
    """Writes the capture of an exchange that has ended. No header and no query goes into it."""
    call, prompt, result = exchange.call, exchange.prompt, exchange.result
    figures = figures_of(call, prompt, result)
    if exchange.was_sent:  # A retry is sent even if it is over its lowered budget.
        figures.refusal = None
    about = About(
        id=record.id,
        at=record.at,
        status=record.status,
        tenant=record.tenant,
        user=record.user and storable(record.user),
        conversation=storable(conversation_mark(record, prompt)),
        was_sent=exchange.was_sent,
        shadow=result.is_shadow,
        has_history=prompt.history.has_input() and not result.passes_whole,
        figures=figures,
        is_compaction=call.dialect.custody.asks_to_compact(prompt.request, call.caller.headers),
        learnt=LearntThen.of(call, result.budget),
    )
    received = untrimmed = without_secret_fields(prompt.request.body)
    if call.route.alias:
        received = raw.with_members(untrimmed, {"model": encode(call.route.alias)})
    members = {"request": received}
    if result.body or call.route.alias:
        members["sent"] = without_secret_fields(result.body) if result.body else untrimmed
    data = raw.with_members(encode({"capture": msgspec.to_builtins(about)}), members)
    return without_keys(data, [admin_key, *_keys_known_to(call)])


def _keys_known_to(call: Call) -> list[str]:
    sent = [value.rpartition(b" ")[2].decode("latin-1") for name, value in call.caller.headers if name in KEY_HEADERS]
    return [*sent, *call.policy.held_keys.values(), *call.policy.client_keys.values()]


def decode(data: bytes, name: str) -> Capture:
    """Raises SetupError if the file with this name is damaged."""
    try:
        members = raw.members(data)
        about = msgspec.convert(parse(members["capture"]), About)
        return Capture(about, members["request"], members.get("sent", members["request"]))
    except (Refusal, KeyError, msgspec.ValidationError):
        raise SetupError(f"{name} is damaged, or is no capture.") from None


def find(captures: Path, id: str) -> Capture:
    """Raises SetupError if the folder has no such capture."""
    if (file := folder.file_of(captures, id.strip().lower())) is None:
        raise SetupError(f"{id[:40]!a} is not a request's id. Copy it from the `x-trim-id` header or from the log.")
    try:
        return decode(file.read_bytes(), str(file))
    except FileNotFoundError:
        raise SetupError(
            f"{captures} has no request {id.strip()}. It may be under way, have expired or have gone to another "
            "replica. Requests that were only relayed, or refused before trimming, are not captured."
        ) from None
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}. Only the proxy's own user may.") from None
