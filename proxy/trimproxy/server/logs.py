"""The server's log: a line a request, as text or JSON. It holds no message text and no key."""

import asyncio
import atexit
import json
import logging
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from heapq import nlargest

from trimproxy.content import Tool
from trimproxy.exchange import Exchange
from trimproxy.json_values import shown
from trimproxy.ledger.record import Record
from trimproxy.ledger.recording import conversation_mark
from trimproxy.policy.names import client_in
from trimproxy.server.connection import Connection

log = logging.getLogger("trimproxy")

_as_json = False
_waiting: list[str] = []
TOOLS_NAMED = 3
MAX_WAITING = 50_000
SHOWN_OF_A_TENANT = 12
# The server leaves a broken stream unfinished on purpose, so that the client sees it break.
_EXPECTED = "ASGI callable returned without completing response."


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.msg == _EXPECTED:
            return
        message = record.getMessage().strip()
        # The error's own words are left out, since they might quote a message.
        if record.exc_info and (error := record.exc_info[1]):
            message += f"\n{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}"
        _line(record.levelname.lower(), message, {})


def set_up(*, as_json: bool) -> None:
    global _as_json
    _as_json = as_json
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)
    atexit.register(flush)  # Otherwise the lines that say why a start failed would be lost.


def flush() -> None:
    """Writes the waiting lines. That blocks for as long as the log's reader does, so a server calls it on a thread."""
    if lines := _waiting[:]:
        del _waiting[: len(lines)]
        sys.stderr.write("".join(lines))
        sys.stderr.flush()


async def flush_in_thread() -> None:
    if _waiting:
        with suppress(OSError):
            await asyncio.to_thread(flush)


def log_request(record: Record, exchange: Exchange) -> None:
    result, figures = exchange.result, exchange.figures.copy()
    model, milliseconds = record.route.name, round(record.seconds * 1000)
    client, conversation = _client_of(record.tenant), _plain(conversation_mark(record, exchange.prompt))
    if _as_json:
        fields = {"api": record.api, "model": model, "status": record.status, "ms": milliseconds}
        fields |= {"id": record.id, "client": client, "conversation": conversation}
        _line("info", "request", fields | {name.replace("-", "_"): value for name, value in figures.items()})
    else:
        tokens = f"{figures.pop('tokens-before')} -> {figures.pop('tokens-after')} tokens"
        notes = "".join([f", {name} {value}" for name, value in figures.items()])
        whose = f"id {record.id}, client {client}, conversation {conversation}"
        _line("info", f"{record.status} {record.api} {_plain(model)}: {tokens}{notes}, {milliseconds} ms; {whose}", {})
    if "over-budget" in figures and not result.passes_whole:
        log.warning(
            "%s is %d tokens over its budget of %d, since too much cannot be dropped. %s%s%s",
            _plain(model), result.over_budget, result.budget.tokens, result.budget.advice,
            "" if record.route.rules.over_budget == "shorten" else " `over_budget: shorten` would shorten the texts.",
            _largest_tools(exchange.prompt.request.preamble().functions),
        )  # fmt: skip


def _largest_tools(tools: Sequence[Tool]) -> str:
    sent = [tool for tool in tools if not tool.deferred]
    largest = nlargest(TOOLS_NAMED, sent, key=lambda tool: len(tool.description) + len(shown(tool.parameters)))
    return f" The largest tools are {', '.join([_plain(tool.name) for tool in largest])}." if largest else ""


def log_untrimmed(connection: Connection, path: str, status: int, outcome: str = "relayed") -> None:
    message, whose = f"{status} {connection.method} {_plain(path)}: {outcome}", {"id": connection.id}
    if connection.tenant:
        whose["client"] = _client_of(connection.tenant)
    if not _as_json:
        message += "; " + ", ".join([f"{name} {value}" for name, value in whose.items()])
    _line("info", message, {"status": status, **whose})


@lru_cache(maxsize=256)
def _client_of(tenant: str) -> str:
    """Names a caller that is not under `clients` by the start of its tenant, as the ledger has it."""
    return _plain(client_in(tenant) or tenant[:SHOWN_OF_A_TENANT])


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
