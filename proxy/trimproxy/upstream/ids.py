"""A request's id, which its reply, its log line, its rows in the ledger and its capture all have."""

import random
import time

HEADER = b"x-trim-id"
PATTERN = "[0-9a-f]{20}"

_dice = random.Random()  # A program that uses the library may seed the shared one.


def new_id() -> str:
    """Joins the microsecond and a random number, so that ids sort by age."""
    return f"{time.time_ns() // 1000:013x}{_dice.getrandbits(28):07x}"
