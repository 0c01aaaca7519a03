"""Each model family's framing.

Image rules and the sizes of Claude's tool prompts are the providers' published ones. The rest is fitted to recorded
requests, and bench/counts.py measures the fit.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from trimproxy.content import Api
from trimproxy.counting.framing import Framing, LargestImage, Patches, Tiles


class Family(NamedTuple):
    usual: Framing
    by_api: Mapping[Api, Framing]  # On these APIs, the same models are framed differently.


def _family(usual: Framing, **by_api: Mapping[str, Any]) -> Family:
    """Makes a family from its usual framing, and what differs from that on some APIs."""
    return Family(usual, {api: replace(usual, **changes) for api, changes in by_api.items()})


def _like(family: Family, **changes: Any) -> Family:
    by_api = {api: replace(framing, **changes) for api, framing in family.by_api.items()}
    return Family(replace(family.usual, **changes), by_api)


def _patches(rate: float, limit: LargestImage, **by_detail: LargestImage) -> Patches:
    return Patches(32, limit, rate, by_detail=by_detail)


_LOW, _SMALL, _HIGH, _LARGE = (
    LargestImage(256, 512),
    LargestImage(1536, 2048),
    LargestImage(2500, 2048),
    LargestImage(6144, 2048),
)
_ORIGINAL, _UNSHRUNK = LargestImage(10_000, 6000), LargestImage(30_000, 65_535)


_GPT_4O = _family(
    Framing(
        encoding="o200k_base",
        request=3,
        message=4,
        call=8,
        call_layout="rewritten",
        several_calls=11,
        result=4,
        bare_steps=True,
        envelope=900,
        layout="typescript",
        tools=3,
        tools_instructed=-4,
        choices={"none": 1, "named": 7},
        names_choice=True,
        schema=7,
        schema_beside_tools=1,
        schema_answer=2,
        images=Tiles(85, 170),
        page=1000,
    ),
    responses={
        "call": 6,
        "call_layout": "addressed",
        "tools": -3,
        "tools_instructed": 0,
        "names_only_tool": True,
        "schema": 1,
        "schema_answer": 1,
    },
)
_GPT_4 = _like(_GPT_4O, encoding="cl100k_base", call_layout="addressed", several_calls=21)
_GPT_5 = _family(
    replace(
        _GPT_4O.usual,
        request=2,
        answer=2,
        call=14,
        call_layout="addressed",
        several_calls=7,
        tools=85,
        tools_instructed=-1,
        tools_undescribed=-1,
        choices={},
        names_choice=False,
        schema=4,
        schema_beside_tools=4,
        images=Tiles(70, 140),
    ),
    responses={
        "call": 12,
        "tools": 3,
        "tools_instructed": 0,
        "schema": 0,
        "schema_beside_tools": 0,
        "schema_answer": 1,
        "features": {"serial_calls": 78, "pro_reasoning": 1520},
    },
)
_GPT_5_6 = _like(_GPT_5, images=_patches(1.2, _UNSHRUNK, low=_LOW, high=_HIGH))
_GPT_5_6 = Family(_GPT_5_6.usual, _like(_GPT_5_6, keeps_reasoning=True).by_api)
_O_SERIES = _like(_GPT_5, answer=0, images=Tiles(75, 150))

_CLAUDE = Framing(
    encoding="cl100k_base",
    scale=1.08,
    request=4,
    message=3,
    instruction=-3,
    call=40,
    result=14,
    bare_steps=False,
    envelope=300,
    layout="json",
    tools=496,
    schema=115,
    schema_beside_tools=115,
    features={"thinking": 29, "task_budget": 36},
    images=Patches(28, LargestImage(1568, 1568), base=4),
    page=3000,
)
_CLAUDE_4_7 = replace(
    _CLAUDE,
    scale=1.4,
    request=3,
    schema=149,
    schema_beside_tools=149,
    keeps_reasoning=True,
    images=Patches(28, LargestImage(4784, 2576), base=4),
)


def _claude(framing: Framing, free: int, forced: int, **changes: Any) -> Family:
    """Makes a family whose tool prompt takes `free` tokens, or `forced` when the model must call a tool."""
    more = forced - free
    return _family(replace(framing, tools=free, choices={"required": more, "named": more}, **changes))


UNKNOWN_MARGIN = 1.15
_UNKNOWN = _like(_GPT_4O, margin=UNKNOWN_MARGIN, keeps_reasoning=True, call_layout="addressed")
# Open models' templates show tools as JSON, after a paragraph on how to call them. The 90 is an allowance for that.
_ON_OLLAMA = replace(_UNKNOWN.usual, layout="json", tools=90, tools_instructed=0)
UNKNOWN = Family(_UNKNOWN.usual, {**_UNKNOWN.by_api, "ollama": _ON_OLLAMA})


def _qwen(*, keeps_reasoning: bool) -> Family:
    """Makes a Qwen family.

    An image takes a token for each square of 32 pixels, up to 16.7 megapixels, or on Ollama up to a quarter of that.
    """
    family = _like(UNKNOWN, keeps_reasoning=keeps_reasoning, images=Patches(32, LargestImage(16_384, 65_535), base=2))
    on_ollama = replace(family.by_api["ollama"], images=Patches(32, LargestImage(4096, 65_535), base=2))
    return Family(family.usual, {**family.by_api, "ollama": on_ollama})


# The first match wins. Names are in lower case, with dots turned into hyphens.
_FAMILIES: list[tuple[str, Family]] = [
    (r"gpt-35|gpt-3-5", _GPT_4),
    (r"gpt-4o-mini", _like(_GPT_4O, images=Tiles(2833, 5667))),
    (r"gpt-4-1-mini", _like(_GPT_4O, images=_patches(1.62, _LARGE))),
    (r"gpt-4-1-nano", _like(_GPT_4O, images=Patches(32, _SMALL, 2.46, base=1))),
    (r"(chat)?gpt-4o|gpt-4-[15](?!\d)|gpt-audio", _GPT_4O),
    (r"gpt-4", _GPT_4),
    (r"gpt-5-nano", _like(_GPT_5, images=_patches(1.5, _SMALL))),
    (r"gpt-5(-1)?(-codex)?-mini", _like(_GPT_5, images=_patches(1.2, _SMALL))),
    (r"gpt-5-[23](?!\d)", _like(_GPT_5, images=_patches(1.2, _LARGE))),
    (r"gpt-5-4(?!\d)", _like(_GPT_5, images=_patches(1.2, _HIGH, low=_LARGE, original=_ORIGINAL))),
    (r"gpt-5-5(?!\d)", _like(_GPT_5, images=_patches(1.2, _ORIGINAL, low=_LOW, high=_HIGH))),
    (r"gpt-5-[6-9](?!\d)", _GPT_5_6),
    (r"gpt-5", _GPT_5),
    (r"gpt-[6-9](?![a-z\d])", _like(_GPT_5_6, margin=UNKNOWN_MARGIN)),
    (r"o4-mini", _like(_O_SERIES, images=_patches(1.72, _SMALL))),
    (r"o[13](?![a-z\d])", _O_SERIES),
    (r"claude-3-opus", _claude(_CLAUDE, 530, 281)),
    (r"claude-3-sonnet", _claude(_CLAUDE, 159, 235)),
    (r"claude-3-(5-)?haiku", _claude(_CLAUDE, 264, 340)),
    (r"claude-3-5-sonnet.20240620", _claude(_CLAUDE, 294, 261)),
    (r"claude-3", _claude(_CLAUDE, 346, 313)),
    # In later names the tier (opus, sonnet) comes before the version, though some gateways put it after.
    (r"claude-(opus-4-5(?!\d)|4-5-opus|([a-z]+-)?4-6(?!\d))", _claude(_CLAUDE, 496, 588, keeps_reasoning=True)),
    (r"claude-([a-z]+-)?4-5(?!\d)", _claude(_CLAUDE, 496, 588)),
    (r"claude-([a-z]+-)?4-7(?!\d)", _claude(_CLAUDE_4_7, 675, 804, request=8)),
    (r"claude-([a-z]+-)?4-[89](?!\d)", _claude(_CLAUDE_4_7, 290, 410)),
    (r"claude-([a-z]+-)?4", _claude(_CLAUDE, 313, 315)),
    (r"claude-(sonnet-5|5-sonnet)", _claude(_CLAUDE_4_7, 354, 474, deferring=107)),
    (r"claude-([a-z]+-)?5", _claude(_CLAUDE_4_7, 286, 406, deferring=107)),
    (r"claude", _claude(_CLAUDE_4_7, 675, 804, margin=UNKNOWN_MARGIN)),
    # The rest are open models. A digit that is followed by "b", as in Qwen3-8B, is a size and not a version.
    (r"qwen-?3[-_p][7-9](?![\db])", _qwen(keeps_reasoning=True)),
    (r"qwen-?3(?![\db])", _qwen(keeps_reasoning=False)),
    (r"gemma-?4(?![\db])|gpt-oss", _like(UNKNOWN, keeps_reasoning=False)),
]
_NAME_LIMIT = 256  # Only this many characters of a model's name are searched.
# A pattern may match anywhere in a name, as gateways add prefixes, but only at the start of a word.
_PATTERNS = [(re.compile(rf"(?<![a-z\d])(?:{pattern})"), family) for pattern, family in _FAMILIES]


def framing_for(model: str, api: Api) -> Framing:
    name = model[:_NAME_LIMIT].lower().replace(".", "-")
    family = next((family for pattern, family in _PATTERNS if pattern.search(name)), UNKNOWN)
    return family.by_api.get(api, family.usual)
