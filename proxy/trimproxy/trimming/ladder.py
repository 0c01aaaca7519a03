"""Coarse sizes, so that a clock in the system prompt or a small correction moves nothing."""

import math

RUNGS_PER_DOUBLING = 4


def rung_below(tokens: float) -> int:
    if tokens < 1:
        return 0
    return int(2 ** (math.floor(RUNGS_PER_DOUBLING * math.log2(tokens)) / RUNGS_PER_DOUBLING))
