"""Recognises a refusal for too many bytes, messages or media, and remembers the cap that it shows."""

import re
from typing import NamedTuple, get_args

from trimproxy.budgets.budgets import BLIND_SHARES, Retry, keep_lowest
from trimproxy.budgets.overflow import Measured, errors_in, find_wording, guess_overflow, read_overflow
from trimproxy.dialects import Dialect
from trimproxy.fitting.budget import Budget, Caps, Measure
from trimproxy.fitting.capping import amounts_of
from trimproxy.store.learnt import Learnt

TOO_LARGE = 413
# Few gateways refuse a smaller body. So a guess from one is kept only after a retry has succeeded with it.
BELIEVABLE_BYTES = 1 << 19

# Each pattern matches from the start of an error's message, and the first that matches wins. The third column gives the
# cap where the message does not state it.
WORDINGS: tuple[tuple[Measure, str, int | None], ...] = (
    # These are Anthropic's. It takes only small images in a request that has more than 20.
    ("pages and images", r"Too much media: \d+ document pages \+ \d+ images > {cap}", None),
    ("attachments", r"too many images and documents: \d+ \+ \d+ > {cap}", None),
    ("pages", r"A maximum of {cap} PDF pages may be provided", None),
    ("images", r"At least one of the image dimensions exceed max allowed size for many-image requests", 20),
    # vLLM
    ("images", r"At most {cap} image\(s\) may be provided", None),
    ("attachments", r"At most {cap} (?:video|audio)\(s\) may be provided", None),
    # Many servers send these, each in slightly different words.
    (
        "images",
        r"Too many images(?:[^>]{{0,40}}> |.{{0,60}}?(?:max\w*(?: allowed)?|up to|limit)(?: is)?:? ){cap}",
        None,
    ),
    ("images", r"Exceeded (?:the )?maximum number of images \({cap}\)", None),
    ("images", r"(?:Total )?number of images exceeds the maximum(?: allowed of {cap})?", None),
    ("images", r"Too many images", None),
    ("pages", r"Too many (?:PDF |document )?pages", None),
    ("messages", r"Chat history exceeds the {cap}-message limit", None),
    ("messages", r"Invalid '(?:messages|input)': array too long\.(?: Expected [^.]* maximum length {cap})?", None),
    ("messages", r"Too many messages(?! (?:per|in the last|sent))", None),
)
_PATTERNS = [
    (measure, re.compile(wording.format(cap=r"(?P<cap>\d{1,9}(?:,\d{3})?)"), re.IGNORECASE), unsaid)
    for measure, wording, unsaid in WORDINGS
]
_RATE_LIMIT = re.compile(rb"rate.?limit|per (?:minute|hour|day)|\b[TR]P[MD]\b|quota|too many requests", re.IGNORECASE)


class Excess(NamedTuple):
    """What a request had too much of, and the cap if the upstream stated it."""

    measure: Measure
    cap: int | None = None


def read_excess(status: int, body: bytes) -> Excess | None:
    """Reads a refusal that is about neither tokens nor a rate. Any other reply gives None."""
    if _RATE_LIMIT.search(body):
        return None
    for error in errors_in(status, body):
        for measure, pattern, unsaid in _PATTERNS:
            if match := find_wording(pattern, error):
                stated = match.groupdict().get("cap")
                return Excess(measure, int(stated.replace(",", "")) if stated else unsaid)
    if status != TOO_LARGE:
        return None
    if overflow := read_overflow(status, body):
        return Excess("bytes") if overflow.kind is Measured.OTHER else None
    return None if guess_overflow(status, body, 0) else Excess("bytes")


class LearntCaps:
    """Remembers caps. Each is kept under a `subject`, which names the upstream, the model and the tenant."""

    def __init__(self, learnt: Learnt) -> None:
        self._learnt = learnt

    def caps(self, subject: str, retry: Retry | None) -> dict[Measure, int]:
        caps = dict(retry.caps) if retry else {}
        if self._learnt.get(f"capped {subject}"):  # Most subjects have no caps, and this finds that out with one read.
            for measure in get_args(Measure):
                if (cap := self._learnt.get(f"cap {measure} {subject}")) is not None:
                    caps[measure] = min(int(cap), caps.get(measure, int(cap)))
        return caps

    def learn(
        self, subject: str, excess: Excess, dialect: Dialect, refused: bytes, budget: Budget, retry: Retry | None
    ) -> Retry | None:
        """Learns from the refusal of a body that was fitted to `budget`. Returns None if no retry can help."""
        measure, cap = excess
        retry, obeyed = retry or Retry(), budget.cap_on(measure)
        if cap is not None and (obeyed is None or cap < obeyed):
            self.keep(subject, ((measure, cap),))
            return retry
        # The error stated no cap, or keeping to its cap did not help, so the next one is a guess.
        amount = _amount(measure, dialect, refused)
        if amount <= 1 or (cap is not None and amount > cap):
            return None
        share = BLIND_SHARES[min(retry.blind_cuts, len(BLIND_SHARES) - 1)]
        guess: Caps = ((measure, max(1, int(share * min(amount, obeyed or amount)))),)
        if measure == "bytes" and BELIEVABLE_BYTES <= amount <= (obeyed or amount):
            self.keep(subject, guess)
        return retry._replace(caps=retry.caps + guess, blind_cuts=retry.blind_cuts + 1)

    def keep(self, subject: str, caps: Caps) -> None:
        for measure, cap in dict(caps).items():
            keep_lowest(self._learnt, f"capped {subject}", f"cap {measure} {subject}", cap)


def _amount(measure: Measure, dialect: Dialect, body: bytes) -> int:
    if measure == "bytes":
        return len(body)
    request = dialect.read(body)
    if measure == "messages":
        return len(request)
    return amounts_of([media for at in range(len(request)) for media in request.message(at).media])[measure]
