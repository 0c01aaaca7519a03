"""The limits of the big hosted families, as of January 2027. A model that is not listed has no known window."""

import re
from typing import NamedTuple


class Window(NamedTuple):
    tokens: int
    source: str = "built-in table"
    input_only: bool = False  # If true, only the prompt counts. Otherwise the answer must fit as well.


LARGEST_USUAL_RESERVE = 16_384
ROUTING_SUFFIXES = r"(?::(?:nitro|floor|exacto|online)){1,4}"  # On OpenRouter, these leave the model as it is.

# Each pattern must match a whole name, apart from a vendor's prefix and a date, because a new model with a similar name
# may have another window.
KNOWN_WINDOWS = {
    r"gpt-3\.5-turbo(-0125|-1106|-16k)?": Window(16_385),
    r"gpt-4(-0613)?": Window(8_192),
    r"gpt-4-(turbo(-preview)?|(0125|1106)-preview)|chatgpt-4o|gpt-audio(-mini)?": Window(128_000),
    r"gpt-4o(-mini)?(-(search|audio)-preview)?": Window(128_000),
    r"gpt-4\.1(-mini|-nano)?": Window(1_047_576),
    r"o1(-pro)?|o3(-mini|-pro)?|o4-mini|(o3|o4-mini)-deep-research|codex-mini": Window(200_000),
    r"gpt-5(\.[123])?-chat": Window(128_000),
    r"gpt-5(\.[12])?(-mini|-nano|-pro|-codex(-mini|-max)?)?": Window(272_000, input_only=True),
    r"gpt-5\.3-codex|gpt-5\.4-(mini|nano)": Window(272_000, input_only=True),
    r"gpt-5\.[45](-pro)?|gpt-5\.6(-sol|-terra|-luna)?": Window(922_000, input_only=True),
    r"gpt-6(\.[123])?-(astra|sol|terra|luna)": Window(922_000, input_only=True),
    r"claude-3(-[57])?-(haiku|sonnet|opus)|claude-(haiku|sonnet|opus)-4(-[015])?": Window(200_000),
    r"claude-(sonnet-4-6|opus-4-[678]|haiku-5-5)": Window(1_000_000),
    r"claude-((sonnet|opus)-5(-[56])?|(fable|mythos)-5(-[12])?)": Window(1_000_000),
    r"gemini-(2\.5|3(\.[15678])?)-(pro|flash(-lite)?)(-preview)?": Window(1_048_576, input_only=True),
    r"gemini-(4-(argon|carbon|hydrogen|neon)|helium|3\.1-pro-preview-customtools)": Window(1_048_576, input_only=True),
    r"gemini-(pro|flash(-lite)?)-latest": Window(1_048_576, input_only=True),
    r"deepseek-(flash|v4-(pro|flash))": Window(1_048_576),
    r"grok-(build-0\.1|code-fast-1)": Window(256_000),
    r"grok-4\.(3|20)": Window(1_000_000),
    r"grok-4\.[567]": Window(500_000),
}
_VENDOR = r"(?:(?:openai|azure|anthropic|google|gemini|models|deepseek|xai)/)?"
_DATE = r"(?:-latest|-\d{4}-\d\d-\d\d|[-@]\d{8})?"


def known_window(model: str) -> Window | None:
    for names, window in KNOWN_WINDOWS.items():
        if re.fullmatch(f"{_VENDOR}(?:{names}){_DATE}(?:{ROUTING_SUFFIXES})?", model, re.IGNORECASE):
            return window
    return None


def usual_reserve(window: int) -> int:
    """Returns the room that is kept for the answer, unless the request asks for more."""
    return min(window // 8, LARGEST_USUAL_RESERVE) or 1
