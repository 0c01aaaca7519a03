"""The server's log: a line a request, as text or JSON. It holds no message text and no key."""

import atexit
import json
import logging
import sys
import time
import traceback

from trimproxy.fitting.result import Result
from trimproxy.ledger.record import Record

log = logging.getLogger("trimproxy")

_as_json = False
_waiting: list[str] = []
MAX_WAITING = 50_000
# The server leaves a broken stream unfinished on purpose, so that the client sees it break.
_EXPECTED = "ASGI callable returned without completing response."


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.msg == _EXPECTED:
            return
        message = record.getMessage().strip()
        if record.exc_info and (error := record.exc_info[1]):  # its own words might quote a message
            message += f"\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}"
        _line(record.levelname.lower(), message, {})


def set_up(*, as_json: bool) -> None:
    global _as_json
    _as_json = as_json
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)
    atexit.register(flush)  # or the lines that say why a start failed would be lost


def flush() -> None:
    """Blocks for as long as the log's reader does, so lines wait here and are written from a thread."""
    if lines := _waiting[:]:
        del _waiting[: len(lines)]
        sys.stderr.write("".join(lines))
        sys.stderr.flush()


def has_lines() -> bool:
    return bool(_waiting)


def log_request(record: Record, result: Result) -> None:
    model, milliseconds, figures = record.route.model, round(record.seconds * 1000), result.figures()
    if _as_json:
        fields = {"api": record.api, "model": model, "status": record.status, "ms": milliseconds}
        _line("info", "request", fields | {name.replace("-", "_"): value for name, value in figures.items()})
    else:
        tokens = f"{figures.pop('tokens-before')} -> {figures.pop('tokens-after')} tokens"
        notes = "".join([f", {name} {value}" for name, value in figures.items()])
        _line("info", f"{record.status} {record.api} {_plain(model)}: {tokens}{notes}, {milliseconds} ms", {})
    if result.over_budget and not result.passes_whole:
        log.warning(
            "%s is %d tokens over its budget of %d with all dropped that may be. Raise `budget`.",
            _plain(model), result.over_budget, result.budget.tokens,
        )  # fmt: skip


def log_relayed(method: str, path: str, status: int) -> None:
    _line("info", f"{status} {method} {_plain(path)}: relayed", {"status": status})


def log_refused(method: str, path: str, status: int, code: str | None) -> None:
    _line("info", f"{status} {method} {_plain(path)}: refused{f' ({code})' if code else ''}", {"status": status})


def _plain(text: str) -> str:
    return text[:200] if text.isprintable() else ascii(text[:200])


def _line(level: str, message: str, fields: dict[str, object]) -> None:
    if len(_waiting) >= MAX_WAITING:
        return
    if _as_json:
        _waiting.append(
            json.dumps({"time": round(time.time(), 3), "level": level, "message": message, **fields}) + "\n"
        )
    else:
        _waiting.append(f"{time.strftime('%H:%M:%S')} {'' if level == 'info' else level.upper() + ' '}{message}\n")
