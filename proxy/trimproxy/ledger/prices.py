"""Dollars for tokens: a policy's `price`, or else the list that genai-prices ships. Nothing is fetched.

The first look-up loads that list, which blocks: a server awaits `load_in_thread` beforehand.
"""

import asyncio
import re
import time
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from trimproxy.content import Usage
from trimproxy.policy.rules import Route

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

MILLION = 1e6
PRICES_HOLD_SECONDS = 900  # Listed prices change with the date, and off-peak ones on the half hour.
HOUR_WRITE_FACTOR = 2  # A cache write that lasts an hour costs this many times the input price.
# Only their makers run these, so an unknown host is a gateway to them. Any other model there may well be free.
HOSTED_ONLY = re.compile(r"gpt-(?!oss)|chatgpt|codex|o\d|claude|gemini|grok", re.IGNORECASE)
# Gateways, and Google's own API, put these ahead of a model's name.
MAKER_PREFIXES = re.compile(r"^(?:(?:openai|azure|anthropic|google|gemini|vertex_ai|models|xai|x-ai)/)+", re.IGNORECASE)
HOSTS_AS_LISTED = {"//api.together.ai": "//api.together.xyz"}  # The list knows these hosts by an older name.


class Rates(NamedTuple):
    """Dollars a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def cost(self, usage: Usage) -> float:
        uncached = max(0, usage.input - usage.cache_read - usage.cache_write)
        cached = usage.cache_read * self.cache_read + usage.cache_write * self.cache_write
        if usage.hour_write and self.cache_write > self.input:  # Where writing costs nothing extra, nor does an hour.
            cached += min(usage.hour_write, usage.cache_write) * (HOUR_WRITE_FACTOR * self.input - self.cache_write)
        return (uncached * self.input + cached + usage.output * self.output) / MILLION


def cost(route: Route, usage: Usage, at: float | None = None) -> float | None:
    """Returns the cost in dollars, or None if the price is unknown."""
    known = rates(route, usage.input, time.time() if at is None else at)
    return None if known is None else known.cost(usage)


def added(total: float | None, dollars: float | None) -> float | None:
    """Adds two costs. The sum is unknown once either of them is."""
    return None if total is None or dollars is None else total + dollars


def rates(route: Route, prompt_tokens: int, at: float) -> Rates | None:
    """Returns the rates for a prompt of this size. Some models charge more for every token of a large one."""
    if (price := route.rules.price) is not None:
        return _rates(price.input, price.output, price.cache_read, price.cache_write)
    for above, tier in _listed(route.upstream.url, route.model, int(at // PRICES_HOLD_SECONDS)):
        if prompt_tokens > above:
            return tier
    return None


async def load_in_thread() -> None:
    if not load.cache_info().currsize:
        await asyncio.to_thread(load)


@cache
def load() -> "list[Provider]":
    from genai_prices.data import providers

    return providers


@lru_cache(maxsize=1024)
def _rates(input: float, output: float, cache_read: float | None, cache_write: float | None) -> Rates:
    return Rates(
        input, output, input if cache_read is None else cache_read, input if cache_write is None else cache_write
    )


@lru_cache(maxsize=1024)
def _listed(url: str, model: str, period: int) -> list[tuple[int, Rates]]:
    """Returns a model's listed rates, each with the prompt size above which it holds, largest first.

    The calculator of genai-prices is not used: it is too slow for every request, and its caches only grow.
    """
    from genai_prices.types import TieredPrices

    found = _listed_model(url, model) or _listed_model(url, MAKER_PREFIXES.sub("", model))
    if found is None:
        return []
    listed = found.get_prices(datetime.fromtimestamp(period * PRICES_HOLD_SECONDS, UTC))
    if listed.input_mtok is None and not found.id.endswith(":free"):
        return []
    prices = (listed.input_mtok or 0, listed.output_mtok or 0, listed.cache_read_mtok, listed.cache_write_mtok)
    ladders = [
        {-1: price.base, **{tier.start: tier.price for tier in price.tiers}}
        if isinstance(price, TieredPrices)
        else {-1: price}
        for price in prices
    ]
    tiers = []
    for above in sorted({start for ladder in ladders for start in ladder}, reverse=True):
        rungs = (ladder[max(start for start in ladder if start <= above)] for ladder in ladders)
        tiers.append((above, _rates(*(None if rung is None else float(rung) for rung in rungs))))
    return tiers


def _listed_model(url: str, model: str) -> "ModelInfo | None":
    for host, as_listed in HOSTS_AS_LISTED.items():
        url = url.replace(host, as_listed)
    hosts = [provider for provider in load() if re.match(provider.api_pattern, url)]
    if not hosts and HOSTED_ONLY.match(model):
        hosts = [maker for maker in load() if maker.model_match and maker.model_match.is_match(model.lower())]
    return hosts[0].find_model(model, all_providers=load()) if hosts else None
