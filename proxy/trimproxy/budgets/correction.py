"""Learns, from reported usage, how our count converts to an upstream's.

Our count is multiplied by a **scale**, and a **fixed** overhead is added, such as a gateway's own prompt.

A scale that is too low lets requests exceed the budget, but every change of scale moves the cut and costs a cache miss.
So the scale rises as soon as two requests show the need, falls only after many, and is rounded to a few values. The
overhead is estimated again only when two requests are far from what was expected.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from trimproxy.cache import Cache
from trimproxy.fitting.ladder import rung_above
from trimproxy.store.learnt import Learnt

LOWEST_SCALE = 0.7
HIGHEST_SCALE = 4.0
STEPS_PER_DOUBLING = 8
SHORTEST_PROMPT = 512  # In a shorter prompt, a template's fixed text outweighs any difference between tokenizers.
PLAUSIBLE_RATIOS = (0.6, 8.0)
EXACT_ENOUGH = 1.02
HEADROOM_TO_FALL = 1.04
SAMPLES_KEPT = 16
SAMPLES_TO_FALL = 8
KEEP_SECONDS = 7 * 86_400
HOLD_SECONDS = 600  # No worker lowers a scale that any worker has needed this recently.
RENEW_SECONDS = 60
FIXED_RANGE = (128, 16_384)
FIXED_SHARE = 0.1  # An overhead under this share of a prompt cannot be told from noise.
TELLING_SPREAD = 2  # Prompts must differ this many times in size to tell an overhead from a ratio.
HIGHEST_LIKELY_RATIO = 1.6  # While prompts are all of a size, a ratio higher than this is put down to an overhead.
FAR_TOO_HIGH = 1.2
CACHE_BYTES = 4 << 20
ENTRY_BYTES = 4000


class _Sample(NamedTuple):
    ratio: float
    counted: int
    reported: int

    @classmethod
    def of(cls, counted: int, reported: int, fixed: int) -> "_Sample":
        """Makes a sample whose ratio leaves out the fixed overhead."""
        return cls((reported - fixed) / counted, counted, reported)

    def surprises(self, scale: float, fixed: int) -> bool:
        expected = scale * self.counted + fixed
        return not self.reported / EXACT_ENOUGH <= expected <= self.reported * FAR_TOO_HIGH


class Corrections:
    def __init__(self, learnt: Learnt, clock: Callable[[], float] = time.time) -> None:
        self._learnt = learnt
        self._clock = clock
        self._samples: Cache[str, deque[_Sample]] = Cache(CACHE_BYTES)

    def scale(self, key: str, margin: float) -> float:
        """Returns the factor by which our count is multiplied. That is `margin` until something has been learnt."""
        return self._learnt.get("ratio " + key) or margin

    def fixed(self, key: str) -> int:
        """Returns the tokens that the upstream adds to every request."""
        return int(self._learnt.get("fixed " + key) or 0)

    def observe(self, key: str, *, counted: int, reported: int, margin: float) -> None:
        fixed = self.fixed(key)
        # A short prompt says nothing of the scale, but it can show that an overhead is gone.
        if counted < (1 if reported * FAR_TOO_HIGH < fixed else SHORTEST_PROMPT):
            return
        if not PLAUSIBLE_RATIOS[0] * counted <= reported <= PLAUSIBLE_RATIOS[1] * counted + FIXED_RANGE[1]:
            return
        samples = self._samples.get(key)
        if samples is None:
            samples = deque(maxlen=SAMPLES_KEPT)
            self._samples.put(key, samples, ENTRY_BYTES + 4 * len(key))
        if samples and samples[-1] != _Sample.of(samples[-1].counted, samples[-1].reported, fixed):
            _restate(samples, fixed)  # Another worker has changed the overhead.
        samples.append(_Sample.of(counted, reported, fixed))
        if len(samples) < 2:
            return

        scale, now = self.scale(key, margin), self._clock()
        if samples[-1].surprises(scale, fixed) and sum([sample.surprises(scale, fixed) for sample in samples]) > 1:
            found = _overhead(samples, scale, fixed)
            if found > fixed or found * FAR_TOO_HIGH < fixed:
                _restate(samples, found)
                self._keep(key, max(_round_up(_high_ratio(samples)), min(scale, margin)), found, now)
                return
        idle = now - (self._learnt.get("ratio-needed " + key) or -math.inf)
        ratio = _high_ratio(samples)
        needed = _round_up(ratio)
        if ratio > scale and needed > scale:
            self._keep(key, needed, fixed, now)
        elif needed >= scale:
            if idle > RENEW_SECONDS and (fixed or scale != margin):
                self._keep(key, scale, fixed, now)
        elif idle > HOLD_SECONDS and (lower := _safe_scale(samples)) < scale and _grows_with_prompt(samples):
            self._learnt.put("ratio " + key, lower, KEEP_SECONDS)

    def _keep(self, key: str, scale: float, fixed: int, now: float) -> None:
        self._learnt.put("ratio " + key, scale, KEEP_SECONDS)
        self._learnt.put("fixed " + key, fixed, KEEP_SECONDS)
        self._learnt.put("ratio-needed " + key, now, HOLD_SECONDS)


def _restate(samples: deque[_Sample], fixed: int) -> None:
    for at in range(len(samples)):
        samples[at] = _Sample.of(samples[at].counted, samples[at].reported, fixed)


def _overhead(samples: Sequence[_Sample], scale: float, fixed: int) -> int:
    """Estimates the fixed overhead. Where the samples cannot tell, it stays as it is."""
    by_size = sorted(samples, key=lambda sample: sample.counted)
    short, long = by_size[0], by_size[-1]
    # The overhead cannot exceed the gap between the upstream's count and ours. The smallest gap may be a fluke, so the
    # second smallest is used.
    excess = sorted([sample.reported - sample.counted for sample in samples])
    most = max(0, excess[1] if len(samples) > 2 else excess[0])
    if 0 < fixed < FIXED_SHARE * short.reported:
        return fixed
    if long.counted >= TELLING_SPREAD * short.counted:
        # Extend the line through the shortest and the longest prompt. Its value for an empty prompt is the overhead.
        slope = (long.reported - short.reported) / (long.counted - short.counted)
        found = min(short.reported - slope * short.counted, most)
        if found < FIXED_SHARE * short.reported:
            return 0
    elif scale < HIGHEST_LIKELY_RATIO < min([sample.reported / sample.counted for sample in samples]):
        found = max(min(fixed, most), min([sample.reported - scale * sample.counted for sample in samples]))
    else:
        found = min(fixed, most)
    if not FIXED_RANGE[0] <= found <= FIXED_RANGE[1]:
        return 0
    return fixed if found == fixed else round(rung_above(found, STEPS_PER_DOUBLING))


def _round_up(ratio: float) -> float:
    if 1 <= ratio <= EXACT_ENOUGH:
        return 1.0
    return rung_above(min(max(ratio, LOWEST_SCALE), HIGHEST_SCALE), STEPS_PER_DOUBLING)


def _high_ratio(samples: Collection[_Sample]) -> float:
    """Returns the upper quartile of the ratios, weighted by tokens.

    The highest sample is left out, since it may be a fluke.
    """
    rest = sorted(samples)[:-1]
    tokens = sum([sample.counted for sample in rest]) / 4
    while (tokens := tokens - rest[-1].counted) > 0:
        rest.pop()
    return rest[-1].ratio


def _safe_scale(samples: Collection[_Sample]) -> float:
    """Returns a scale that covers every sample with room to spare, so that it need not rise again soon."""
    highest = max(samples).ratio
    scale = _round_up(highest * HEADROOM_TO_FALL)
    return min(scale, 1.0) if highest <= 1.005 else scale


def _grows_with_prompt(samples: Collection[_Sample]) -> bool:
    """Says whether the reported counts grow with the prompts.

    An upstream that silently truncates reports much the same for any long prompt, and that must not lower the scale.
    """
    if len(samples) < SAMPLES_TO_FALL:
        return False
    by_size = sorted(samples, key=lambda sample: sample.counted)
    short, long = by_size[1], by_size[-2]
    return long.counted >= 1.2 * short.counted and min(samples).ratio >= 0.88 * max(samples).ratio
