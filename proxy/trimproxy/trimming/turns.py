"""Limits on how many turns or messages are sent. Each gives the earliest place where the tail may start."""

from trimproxy.trimming.history import History


def earliest_for_turns(history: History, max_turns: int | None, keep_turns: int | None, turns_ahead: int = 0) -> int:
    """Past `max_turns` the history is cut back to `keep_turns`, and then it grows again."""
    if max_turns is None:
        return history.head
    starts = history.turn_starts()
    excess = len(starts) + turns_ahead - max_turns
    if excess <= 0 or not starts:
        return history.head
    stride = max_turns - (keep_turns or max_turns) + 1
    return starts[min(_round_up(excess, stride), len(starts) - 1)]


def earliest_for_messages(history: History, most: int | None) -> int:
    """Past an upstream's limit on messages, the history is cut back by half of that limit."""
    if most is None or len(history) <= most:
        return history.head
    for_carried = max(2, most // 8)
    excess = len(history) - most + history.head + for_carried
    return min(history.unit_from(_round_up(excess, max(1, most // 2))), history.unit_of(len(history) - 1))


def _round_up(number: int, stride: int) -> int:
    return -(-number // stride) * stride
