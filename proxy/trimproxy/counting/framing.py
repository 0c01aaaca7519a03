"""The tokens that a provider puts around what a request says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from trimproxy.content import Feature, Message
from trimproxy.counting.media import Patches, Tiles, media_tokens

ENCRYPTED_LEAST = 8
ENCRYPTED_RATE = 0.15  # tokens a character


@dataclass(frozen=True, kw_only=True, eq=False)
class Framing:
    """One model family on one API. Numbers are tokens unless they say otherwise."""

    encoding: str
    scale: float = 1  # the family's tokens for each of the encoding's
    margin: float = 1

    request: int
    message: int
    answer: int = 0  # more for an assistant message with words
    instruction: int = 0  # more for a system message

    call: int
    call_layout: Literal["named", "addressed", "rewritten"] = "named"  # see calls.py
    several_calls: int = 0  # once for a message with more than one
    result: int
    bare_steps: bool  # a message with only calls, results or reasoning has no frame of its own

    keeps_reasoning: bool = False  # of earlier turns too
    envelope: int = 0  # characters of encrypted content that stand for nothing

    layout: Literal["typescript", "json"]  # how tools and schemas are shown
    tools: int
    tools_instructed: int = 0  # more if a system message leads
    tools_undescribed: int = 0  # more if the first tool has no description
    deferring: int = 0  # more if any tool is deferred
    choices: Mapping[str, int] = field(default_factory=dict)  # more for each kind of tool choice
    names_choice: bool = False  # a named choice is spelled out
    names_only_tool: bool = False  # requiring a call of the only tool is naming it
    schema: int
    schema_beside_tools: int
    schema_answer: int | None = None  # with the schema's name, for each earlier answer
    features: Mapping[Feature, int] = field(default_factory=dict)

    images: Tiles | Patches
    page: int  # the allowance for a page of a PDF

    def encrypted(self, characters: int) -> int:
        """Estimates the tokens in encrypted content: a fixed rate for what exceeds the envelope, with a floor."""
        if not characters:
            return 0
        return max(ENCRYPTED_LEAST, round(ENCRYPTED_RATE * (characters - self.envelope)))

    def allowance(self, message: Message) -> int:
        """Estimates the tokens of what a message holds that is neither text nor reasoning."""
        media = sum([media_tokens(media, self.images, self.page) for media in message.media])
        return media + self.encrypted(message.opaque)
