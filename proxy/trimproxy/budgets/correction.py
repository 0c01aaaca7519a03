"""Learns, from reported usage, how many of an upstream's tokens one of ours is worth.

A scale that is too low breaks the budget, and one that changes moves the cut. So it rises as soon as two requests
agree, falls only on ample evidence, and takes few values.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Collection
from typing import NamedTuple

from trimproxy.cache import Cache
from trimproxy.store.learnt import Learnt

LOWEST_SCALE = 0.7
HIGHEST_SCALE = 4.0
STEPS_PER_DOUBLING = 8
SHORTEST_PROMPT = 512  # below this a template's fixed text outweighs the tokenizer
PLAUSIBLE_RATIOS = (0.6, 8.0)
EXACT_ENOUGH = 1.02
HEADROOM_TO_FALL = 1.04
SAMPLES_KEPT = 16
SAMPLES_TO_FALL = 8
KEEP_SECONDS = 7 * 86_400
HOLD_SECONDS = 600  # no worker lowers a scale that any worker has needed this recently
RENEW_SECONDS = 60
CACHE_BYTES = 4 << 20
ENTRY_BYTES = 4000


class _Sample(NamedTuple):
    ratio: float
    counted: int
    reported: int


class Corrections:
    def __init__(self, learnt: Learnt, clock: Callable[[], float] = time.time) -> None:
        self._learnt = learnt
        self._clock = clock
        self._samples: Cache[str, deque[_Sample]] = Cache(CACHE_BYTES)

    def scale(self, key: str, margin: float) -> float:
        """What to multiply our count by: `margin`, itself a factor, until something is learnt."""
        return self._learnt.get("scale " + key) or margin

    def observe(self, key: str, *, counted: int, reported: int, margin: float) -> None:
        if counted < SHORTEST_PROMPT or not PLAUSIBLE_RATIOS[0] * counted <= reported <= PLAUSIBLE_RATIOS[1] * counted:
            return
        samples = self._samples.get(key)
        if samples is None:
            samples = deque(maxlen=SAMPLES_KEPT)
            self._samples.put(key, samples, ENTRY_BYTES + 4 * len(key))
        samples.append(_Sample(reported / counted, counted, reported))
        if len(samples) < 2:
            return

        scale, now = self.scale(key, margin), self._clock()
        idle = now - (self._learnt.get("scale-needed " + key) or -math.inf)
        ratio = _high_ratio(samples)
        needed = _round_up(ratio)
        if ratio > scale and needed > scale:
            self._keep(key, needed, now)
        elif needed >= scale:
            if idle > RENEW_SECONDS and scale != margin:
                self._keep(key, scale, now)
        elif idle > HOLD_SECONDS and (lower := _safe_scale(samples)) < scale and _grows_with_prompt(samples):
            self._learnt.put("scale " + key, lower, KEEP_SECONDS)

    def _keep(self, key: str, scale: float, now: float) -> None:
        self._learnt.put("scale " + key, scale, KEEP_SECONDS)
        self._learnt.put("scale-needed " + key, now, HOLD_SECONDS)


def _round_up(ratio: float) -> float:
    if 1 <= ratio <= EXACT_ENOUGH:
        return 1.0
    step = math.ceil(STEPS_PER_DOUBLING * math.log2(min(max(ratio, LOWEST_SCALE), HIGHEST_SCALE)))
    return 2 ** (step / STEPS_PER_DOUBLING)


def _high_ratio(samples: Collection[_Sample]) -> float:
    """The upper quartile by tokens, leaving out the highest sample: that one may be odd."""
    rest = sorted(samples)[:-1]
    tokens = sum([sample.counted for sample in rest]) / 4
    while (tokens := tokens - rest[-1].counted) > 0:
        rest.pop()
    return rest[-1].ratio


def _safe_scale(samples: Collection[_Sample]) -> float:
    """One that covers every sample with room to spare, so that it need not rise again soon."""
    highest = max(samples).ratio
    scale = _round_up(highest * HEADROOM_TO_FALL)
    return min(scale, 1.0) if highest <= 1.005 else scale


def _grows_with_prompt(samples: Collection[_Sample]) -> bool:
    """An upstream that truncates in silence reports much the same however long the prompt is."""
    if len(samples) < SAMPLES_TO_FALL:
        return False
    by_size = sorted(samples, key=lambda sample: sample.counted)
    short, long = by_size[1], by_size[-2]
    return long.counted >= 1.2 * short.counted and min(samples).ratio >= 0.88 * max(samples).ratio
