"""Fits LLM chat requests into a token budget, as a reverse proxy or as a library. Start reading at `pipeline.py`."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["AsyncTransport", "OverBudgetError", "Transport", "Trimmed", "Trimmer", "trim"]

if TYPE_CHECKING:
    from trimproxy.library.transports import AsyncTransport, Transport
    from trimproxy.library.trimmer import OverBudgetError, Trimmed, Trimmer, trim
else:

    def __getattr__(name: str) -> object:
        """Loads the library on first use, since every command imports this package too."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "transports" if name.endswith("Transport") else "trimmer"
        globals()[name] = getattr(import_module(f"trimproxy.library.{module}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
