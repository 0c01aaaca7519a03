"""Counters for Prometheus. Each worker adds in memory, and leaves a copy in a file for whichever one is scraped."""

import logging
import secrets
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import msgspec
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from trimproxy.ledger.record import Record

log = logging.getLogger("trimproxy.ledger")

SECONDS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)
BOUNDS = (*map(str, SECONDS), "+Inf")
COUNTERS = {  # Each name has its help text and its labels.
    "requests": ("Requests on the trimmed routes.", ("api", "model", "status")),
    "refused_requests": ("Requests that the proxy refused before trimming.", ("api", "status")),
    "summariser_calls": ("Calls to the summariser.", ("api", "model", "status")),
    "trimmed_requests": ("Requests that were trimmed, or in shadow mode would have been.", ("model", "mode")),
    "dropped_messages": ("Messages left out of requests.", ("model", "mode")),
    "over_budget_requests": ("Requests that were still over their budget after trimming.", ("model", "mode")),
    "prompt_tokens": ("Prompt tokens by the proxy's count, before and after trimming.", ("model", "mode", "stage")),
    "usage_tokens": ("Tokens billed, summariser included. Input includes the cached ones.", ("model", "kind")),
    "estimated_calls": ("Calls whose usage the upstream did not report.", ("model",)),
    "summaries": ("Requests that needed a summary, by where it came from.", ("model", "source")),
}

Key = tuple[str | int, ...]  # A key is a counter's name, followed by the values of its labels.


class Metrics:
    """One worker's counters, for use from one thread.

    The label `model` is the policy's entry, and never a name that a caller chose, so the number of series is bounded.
    """

    def __init__(self, folder: str | None) -> None:
        # The name is random: a new worker may get a dead one's process id, and must not overwrite that one's counts.
        self._file = None if folder is None else Path(folder, f"metrics-{secrets.token_hex(8)}.msgpack")
        self._counts: dict[Key, float] = defaultdict(int)
        self._unsaved = self._warned = False
        self.is_policy_stale = False  # Every worker follows the same file, so this is not added up.

    def observe(self, record: Record) -> None:
        counts, model, usage = self._counts, record.route.entry, record.usage
        self._unsaved = True
        counts["usage_tokens", model, "input"] += usage.input
        counts["usage_tokens", model, "output"] += usage.output
        counts["usage_tokens", model, "cache_read"] += usage.cache_read
        counts["usage_tokens", model, "cache_write"] += usage.cache_write
        if record.estimated:
            counts["estimated_calls", model] += 1
        if record.summariser:
            counts["summariser_calls", record.api, model, record.status] += 1
            return
        mode = "shadow" if record.shadow else "live"
        counts["requests", record.api, model, record.status] += 1
        counts["prompt_tokens", model, mode, "before"] += record.tokens_before
        counts["prompt_tokens", model, mode, "after"] += record.tokens_after
        counts["seconds", model] += record.seconds
        counts["bucket", model, bisect_left(SECONDS, record.seconds)] += 1
        if record.dropped or record.tokens_after < record.tokens_before:
            counts["trimmed_requests", model, mode] += 1
            counts["dropped_messages", model, mode] += record.dropped
        if record.budget is not None and record.tokens_after > record.budget:
            counts["over_budget_requests", model, mode] += 1
        if record.summary:
            counts["summaries", model, record.summary] += 1

    def refused(self, api: str, status: int) -> None:
        self._unsaved = True
        self._counts["refused_requests", api, status] += 1

    def flush(self) -> None:
        if self._file is None or not self._unsaved:
            return
        try:
            draft = self._file.with_suffix(".new")
            draft.write_bytes(msgspec.msgpack.encode([(key, float(n)) for key, n in self._counts.items()]))
            draft.replace(self._file)
            self._unsaved = self._warned = False
        except OSError as error:
            if not self._warned:
                log.warning("Cannot write %s: %s. /metrics will miss requests.", self._file, error.strerror)
            self._warned = True

    def render(self) -> bytes:
        """Returns the sums over all workers, in version 0.0.4 of Prometheus's text format."""
        # Otherwise a scrape of the next worker could show less, which Prometheus would take for a restart.
        self.flush()
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        totals: dict[Key, float] = defaultdict(int, self._counts)
        for file in set(self._file.parent.glob("metrics-*.msgpack")) - {self._file} if self._file else ():
            for key, count in msgspec.msgpack.decode(file.read_bytes(), type=list[tuple[Key, float]]):
                totals[key] += count
        ordered = sorted(totals.items())
        for name, (help, labels) in COUNTERS.items():
            counter = CounterMetricFamily(f"trimproxy_{name}", help, labels=labels)
            for key, count in ordered:
                if key[0] == name:
                    counter.add_metric(list(map(str, key[1:])), count)
            yield counter
        times = HistogramMetricFamily("trimproxy_request_seconds", "Time to the end of the reply.", labels=["model"])
        for (name_, model, *_), seconds in ordered:
            if name_ == "seconds":
                within = accumulate(totals["bucket", model, bucket] for bucket in range(len(BOUNDS)))
                times.add_metric([str(model)], list(zip(BOUNDS, within, strict=True)), seconds)
        yield times
        meaning = "1 while the policy file is rejected, and the last good policy stays in force."
        yield GaugeMetricFamily("trimproxy_policy_stale", meaning, self.is_policy_stale)
