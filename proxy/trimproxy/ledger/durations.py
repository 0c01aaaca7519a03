"""Lengths of time as people type them."""

import re

UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
ADVICE = "Give a whole number of minutes, hours, days or weeks, such as 30m, 24h, 7d or 2w; or all."


def seconds_in(text: str) -> int | None:
    """None for `all`. Raises ValueError."""
    text = text.strip().lower()
    if text == "all":
        return None
    if not (match := re.fullmatch(r"([1-9][0-9]{0,8}) ?([mhdw])", text)):
        raise ValueError(ADVICE)
    return int(match[1]) * UNITS[match[2]]
