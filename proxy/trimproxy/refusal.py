"""The two ways in which trimproxy says no. Both carry a message that names the cause and the fix."""

from collections.abc import Iterable

Header = tuple[bytes, bytes]


class Refusal(Exception):
    """A request that the proxy answers itself, in the error shape of the caller's API."""

    def __init__(self, status: int, message: str, code: str | None = None, *, headers: Iterable[Header] = ()) -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, code
        self.headers = list(headers)
        self.is_accounted = False  # It is set once the ledger and the log have recorded the refusal.


class SetupError(Exception):
    """A mistake in a file, an option or the environment. Commands print it with no traceback."""
