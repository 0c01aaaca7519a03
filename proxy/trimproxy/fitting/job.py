"""A request that has been read and measured, and what became of it."""

import math
import time
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import pairwise

from msgspec import Struct

from trimproxy.content import Overhead, Usage
from trimproxy.counting.chars4 import tokens_in
from trimproxy.dialects import Dialect, Request
from trimproxy.dialects.writing import HeaderList
from trimproxy.fitting.measures import DIGEST_BYTES, Measures
from trimproxy.fitting.meter import Meter
from trimproxy.ledger.record import Lineage, Record
from trimproxy.offload import LARGE_TO_SCAN
from trimproxy.policy.rules import Policy, Route
from trimproxy.trimming.cut import Cut
from trimproxy.trimming.history import History
from trimproxy.upstream.caller import Caller, Headers
from trimproxy.upstream.target import Target

SESSION_HEADERS = (b"x-trim-conversation", b"session-id", b"session_id", b"x-session-id", b"x-claude-code-session-id")
EARLIER_STEPS = 4


class Outcome(Struct, kw_only=True):
    """Token figures are in the upstream's tokens, as far as those are known."""

    cut: Cut
    scale: float
    budget: int | None
    before: int
    after: int
    counted: int  # our unscaled count of what is really sent
    is_exact: bool  # none of that count is an allowance
    body: bytes | None = None  # None: the request goes on as it came
    flags: HeaderList = ()
    dropped: int = 0
    recalled: int = 0
    recall_skipped: str | None = None
    summary: str | None = None
    missing: list[str] = []
    shadow: bool = False
    passes_whole: bool = False

    @property
    def over_budget(self) -> int:
        return 0 if self.budget is None else max(0, self.after - self.budget)

    def headers(self) -> Headers:
        headers = [
            (b"x-trim-tokens-before", b"%d" % self.before),
            (b"x-trim-tokens-after", b"%d" % self.after),
            (b"x-trim-dropped", b"%d" % self.dropped),
        ]
        where_they_apply = (
            (b"x-trim-budget", self.budget),
            (b"x-trim-shortened", len(self.cut.shortened)),
            (b"x-trim-recalled", self.recalled),
            (b"x-trim-recall-skipped", self.recall_skipped),
            (b"x-trim-over-budget", self.over_budget),
            (b"x-trim-summary", self.summary),
            (b"x-trim-missing", ", ".join(self.missing)),
            (b"x-trim-shadow", self.shadow and "true"),
        )
        return headers + [(name, str(value).encode()) for name, value in where_they_apply if value]


def scaled(tokens: int, scale: float) -> int:
    return math.ceil(tokens * scale - 1e-6)


@dataclass(slots=True)
class Job:
    policy: Policy
    dialect: Dialect
    target: Target
    caller: Caller
    route: Route
    request: Request
    meter: Meter
    measures: Measures
    overhead: Overhead
    history: History
    began: float

    @property
    def is_large(self) -> bool:
        return len(self.request.body) > LARGE_TO_SCAN

    @property
    def served(self) -> str:
        """Names what is learnt about this upstream and model. Each tenant learns alone, so none can mislead another."""
        route = self.route
        return f"{route.upstream.url} {route.model} {self.dialect.name} {route.rules.tokenizer} {self.caller.tenant}"

    def until(self, end: int) -> "Job":
        """As it was when it had this many messages."""
        measures, history = self.measures.part(0, end), self.history
        was_compacted = history.head > history.systems  # perhaps only later
        history = self.meter.history(measures, self.overhead) if was_compacted else history.until(end)
        return replace(self, request=self.request.until(end), measures=measures, history=history)

    def user(self) -> str | None:
        for name, value in self.caller.headers:
            if name == b"x-trim-user" and value:
                return value.decode(errors="surrogateescape")
        return self.request.user()

    def record(self, route: Route, status: int, tokens: int, usage: Usage | None, output_chars: int) -> Record:
        """Of a call that sent this many tokens on the request's behalf."""
        estimated = usage is None and (status < 300 or output_chars > 0)
        headers = dict(self.caller.headers)
        session = next(filter(None, map(headers.get, SESSION_HEADERS)), None)
        return Record(
            at=time.time(),
            seconds=time.monotonic() - self.began,
            tenant=self.caller.tenant,
            user=self.user(),
            session=session.decode(errors="surrogateescape") if session else None,
            lineage=self._lineage(),
            api=self.dialect.name,
            route=route,
            status=status,
            tokens_before=tokens,
            tokens_after=tokens,
            usage=usage or (Usage(tokens, tokens_in(output_chars)) if estimated else Usage()),
            estimated=estimated,
        )

    def _lineage(self) -> Lineage:
        """Leading system messages are left out: they often hold a clock."""
        kinds, first = self.history.kinds, self.history.systems
        ends = [len(kinds)]
        while len(ends) <= EARLIER_STEPS and (step := kinds.rfind("A", first + 1, ends[-1])) > 0:
            ends.append(step)
        content = self.measures.content(first, len(kinds))
        running, hashes = sha256(self.caller.tenant.encode() + b"\0"), []
        for start, end in pairwise([first, *reversed(ends)]):
            running.update(content[(start - first) * DIGEST_BYTES : (end - first) * DIGEST_BYTES])
            hashes.append(running.digest()[:DIGEST_BYTES])
        return Lineage(hashes[-1], tuple(hashes[-2::-1]))
