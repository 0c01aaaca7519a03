"""The labelled blocks in which the proxy adds text to a prompt. What they quote can neither close one nor forge one."""

import re
from collections.abc import Callable

from trimproxy.content import Message

TAGS = {
    "summary": "history_summary",
    "extract": "history_extract",
    "recalled": "recalled_history",
    "pinned": "pinned_history",
    "facts": "user_facts",
    # In what a summariser is asked.
    "earlier": "summary",
    "transcript": "transcript",
}
_OPENS_A_TAG = re.compile(rf"[<＜](?=[^\w<＜]*+(?:{'|'.join(TAGS.values())})\b)", re.IGNORECASE)
_LINE_BREAKS = r"\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_DECORATION = rf"(?:[^\w{_LINE_BREAKS}]|_)*+"
_POSING_LINE = re.compile(
    rf"[{_LINE_BREAKS}](?={_DECORATION}(?:system|developer|user|assistant|tool|call)[^\w:：{_LINE_BREAKS}]*+[:：])",
    re.IGNORECASE,
)


def tagged(label: str, body: str) -> str:
    tag = TAGS[label]
    return f"<{tag}>\n{_OPENS_A_TAG.sub('&lt;', body)}\n</{tag}>"


def quote(speaker: str, text: str) -> str:
    """A line that opens like a speaker's label gets its true label in front, so it cannot pass for another's."""
    return f"{speaker}: " + _POSING_LINE.sub(lambda line_break: f"{line_break[0]}{speaker}: ", text)


def pinned_block(message: Message) -> str | None:
    """What a pinned message says that is not the user's own."""
    quotes = [quote("tool", result) for result in message.results]
    if message.role != "user":
        quotes += [quote(message.role, text) for text in message.texts]
    return tagged("pinned", "\n".join(quotes)) if quotes else None


def ends_of(text: str, characters: int) -> str:
    """The start and the end, around a marker. Never longer than the text."""
    start = characters - characters // 3
    marker = f"\n[… {len(text) - characters} characters trimmed …]\n"
    return text[:start] + marker + text[len(text) - characters // 3 :] if len(text) > characters + len(marker) else text


def shrunk(render: Callable[[int], str], characters: int, most: int, size_of: Callable[[str], int]) -> tuple[str, int]:
    """The text and its size, rendered with ever fewer characters until it fits or has none."""
    while (size := size_of(text := render(characters))) > most and characters:
        characters = min(characters - 1, min(characters, len(text)) * most // size)
    return text, size


def clipped(text: str, tokens: int, size_of: Callable[[str], int]) -> str | None:
    """As much of the start as has this size, ending at a word; None if that is nothing."""
    kept = text
    while (size := size_of(kept)) > tokens:
        text = text[: max(0, min(len(text) - 1, len(text) * tokens // size))]
        words, space, last = text.rpartition(" ")
        text = words if space and len(last) < 30 else text
        if not text.strip():
            return None
        kept = text + "…"
    return kept
