"""Rounds sizes to a ladder of coarse values, so that a small change in one moves nothing."""

import math


def rung_below(value: float, rungs_per_doubling: int) -> float:
    return 2 ** (math.floor(rungs_per_doubling * math.log2(value)) / rungs_per_doubling) if value > 0 else 0


def rung_above(value: float, rungs_per_doubling: int) -> float:
    return 2 ** (math.ceil(rungs_per_doubling * math.log2(value)) / rungs_per_doubling) if value > 0 else 0
