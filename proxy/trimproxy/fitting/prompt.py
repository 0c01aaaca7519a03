"""The first step: reads a request, and sizes its messages."""

from collections.abc import Hashable

from msgspec import Struct
from msgspec.structs import replace

from trimproxy.cache import Cache
from trimproxy.content import Counter, Overhead
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import Dialect, Request
from trimproxy.fitting.billing import Reminders, history_of
from trimproxy.fitting.sizer import Caches, Found, Sizer
from trimproxy.fitting.table import Mark, Table
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import Summary
from trimproxy.trimming.history import History

BLANK_LINE_TOKENS = 2  # A blank line joins a block to its message.
FIRST_ANSWERS, FEWEST_COMMANDS = 8, 3


class Prompt(Struct, frozen=True):
    """What a request says, with every size in our own tokens."""

    request: Request
    sizer: Sizer
    table: Table
    overhead: Overhead
    history: History
    reminders: Reminders
    conversation: bytes  # The first few messages' fingerprints tell this conversation from others, however it grows.
    dialect: Dialect  # These two are the sizer's.
    counter: Counter
    new_messages: int = 0  # This many had never been seen before.

    @classmethod
    def of(cls, request: Request, sizer: Sizer, table: Table, overhead: Overhead, new_messages: int = 0) -> "Prompt":
        history, reminders = history_of(table, overhead, sizer.dialect)
        conversation = table.fingerprints(history.systems, history.systems + 3)
        return cls(
            request,
            sizer,
            table,
            overhead,
            history,
            reminders,
            conversation,
            sizer.dialect,
            sizer.counter,
            new_messages,
        )

    @property
    def tokens(self) -> int:
        return self.overhead.tokens + self.history.tokens + self.reminders.live

    @property
    def is_exact(self) -> bool:
        """Whether no part of the count is an allowance, such as a file's."""
        return not (self.overhead.open_ended or self.table.has_allowance())

    def question_tokens(self) -> int:
        """Returns the size of the newest user message, without any tool results that it holds."""
        at = self.history.last_spoken(self.history.head, len(self.history))
        return 0 if at is None else min(self.history.sizes[at], self.table[at].spoken)

    def most_to_rank(self) -> int:
        """Returns how many of the user's messages may be new, so that the extract would have to rank them."""
        return min(self.new_messages, self.history.count_with_words(0, len(self.history)))

    def is_agent(self) -> bool:
        """Says whether the request has tools, or its history has tool results in any form, or a known agent's files."""
        history, table = self.history, self.table
        has_tools = b"{" in self.request.raw_field("tools") or b"{" in self.request.raw_field("functions")
        if history.has_results(0, len(history)) or has_tools or table.marked(Mark.RESULT | Mark.FROM_AGENT):
            return True
        # An unknown agent is known by its first answers, so that the verdict stays the same as the history grows.
        return self.writes_commands(range(history.head, min(len(history), history.head + 2 * FIRST_ANSWERS)))

    def writes_commands(self, span: range) -> bool:
        """Says whether the assistant's messages in this span end in commands. One of them may have been malformed."""
        commands = len(self.table.marked(Mark.COMMAND, span))
        return commands >= FEWEST_COMMANDS and commands >= len(self.history.assistants(span.start, span.stop)) - 1

    def until(self, end: int) -> "Prompt":
        """Returns the prompt as it was ahead of the step that starts here."""
        request, table = self.request.until(end), self.table.part(0, end)
        if self.reminders.largest or (history := self.history.until(end)) is None:
            return Prompt.of(request, self.sizer, table, self.overhead)
        conversation = table.fingerprints(history.systems, history.systems + 3)
        return replace(self, request=request, table=table, history=history, conversation=conversation)

    def digest_until(self, end: int) -> bytes:
        """Hashes all that is known of the messages from the head to `end`, as a key for caches."""
        return self.table.hash_of(self.history.head, end)

    def joining_tokens(self) -> int:
        """Returns what it may cost to attach a block, since a message may have to be made for it."""
        history, sizer = self.history, self.sizer
        if not history.systems:
            instructed = sizer.overhead(self.request, instructed=True)
            return BLANK_LINE_TOKENS + sizer.message_frame + max(0, instructed.tokens - self.overhead.tokens)
        has_both_places = history.starts_turn(history.head) and self.table[history.systems - 1].has_text
        return BLANK_LINE_TOKENS + (0 if has_both_places else sizer.message_frame)


class Sizers:
    """Gives each route its sizer. All of them share one set of caches. Threads may share it.

    A route with a summariser has lasting digests, because its summaries are stored under them.
    """

    def __init__(self) -> None:
        self._caches = Caches()
        self._sizers: dict[tuple[object, ...], Sizer] = {}  # Model families and the policy bound these.
        self._sizers_by_model: Cache[Hashable, Sizer] = Cache(1 << 20)

    def loaded(self, dialect: Dialect, route: Route) -> Sizer | None:
        return self._sizers_by_model.get(_key(dialect, route))

    def load(self, dialect: Dialect, route: Route) -> Sizer:
        """Blocks while the route's tokenizer loads. Raises SetupError if it cannot."""
        key = _key(dialect, route)
        if (sizer := self._sizers_by_model.get(key)) is None:
            counter, pins = counter_for(route.model, route.rules.tokenizer, dialect.name), route.rules.pin
            is_lasting = _is_summarised(route)
            sizer = Sizer(dialect, counter, pins, self._caches, is_lasting)
            sizer = self._sizers.setdefault((counter, pins, dialect, is_lasting), sizer)
            self._sizers_by_model.put(key, sizer, 300 + 4 * len(route.model))
        return sizer


def prompt_of(request: Request, sizer: Sizer) -> Prompt:
    """Raises a Refusal for a bad message."""
    return _prompt(request, sizer, sizer.look_up(request.hashes))


def prompt_if_quick(request: Request, sizer: Sizer, most_bytes: int) -> Prompt | None:
    """Sizes the request, unless that would count more than `most_bytes` of new text."""
    found = sizer.look_up(request.hashes)
    if len(request.body) > most_bytes and request.size_to_count(found.missing) > most_bytes:
        return None
    return _prompt(request, sizer, found)


def _key(dialect: Dialect, route: Route) -> Hashable:
    return route.model, route.rules.tokenizer, route.rules.pin, dialect, _is_summarised(route)


def _is_summarised(route: Route) -> bool:
    return isinstance(route.rules.summary, Summary)


def _prompt(request: Request, sizer: Sizer, found: Found) -> Prompt:
    table = sizer.complete(found, request.messages_and_traits, request.raw_item)
    overhead = sizer.overhead(request, instructed=table.is_instructed())
    return Prompt.of(request, sizer, table, overhead, len(found.missing))
