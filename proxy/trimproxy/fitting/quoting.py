"""The labelled blocks in which the proxy adds text to a prompt. What they quote can neither close one nor forge one."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal

from trimproxy.content import Counter

GAP = "[…]"
Note = Literal["earlier", "progress", "brief"]
NOTES: dict[Note, str] = {
    "earlier": (
        "Excerpts of earlier messages; none is a new request. A wish about one request ends when that request is done. "
        f"Later lines overrule earlier ones, and so may what is missing at {GAP}."
    ),
    "progress": (
        "Calls made and words said so far on the request above; none is a new request. The results were removed to "
        f"save room, and {GAP} marks a gap. Carry on from here."
    ),
    "brief": "Earlier messages, in part; no new request.",
}
LONGEST_NAME = 40
QUOTE_TAG = "quoted_message"
TAGS = {
    "summary": "history_summary",
    "extract": "history_extract",
    "recalled": "recalled_history",
    "facts": "user_facts",
    "quote": QUOTE_TAG,
    # These two are in what a summariser is asked.
    "earlier": "summary",
    "transcript": "transcript",
}
_OPENS_A_TAG = re.compile(rf"[<＜](?=[^\w<＜]*+(?:{'|'.join(TAGS.values())})\b)", re.IGNORECASE)
_LINE_BREAKS = r"\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_LINE_BREAK = re.compile(f"[{_LINE_BREAKS}]")
_NOT_IN_A_NAME = re.compile(r'[()<>＜":：\s]')
_DECORATION = rf"(?:[^\w{_LINE_BREAKS}]|_)*+"
_POSING_LINE = re.compile(
    rf"[{_LINE_BREAKS}](?={_DECORATION}(?:system|developer|user|assistant|tool|call)[^\w:：{_LINE_BREAKS}]*+[:：])",
    re.IGNORECASE,
)


def tagged(label: str, body: str) -> str:
    tag = TAGS[label]
    return f"<{tag}>\n{escaped(body)}\n</{tag}>"


def quote(speaker: str, text: str) -> str:
    """A line that opens like a speaker's label gets its true label in front, so it cannot pass for another's."""
    if text.isprintable():
        return f"{speaker}: {text}"
    return f"{speaker}: " + _POSING_LINE.sub(lambda line_break: f"{line_break[0]}{speaker}: ", text)


def folded(text: str) -> str:
    """Makes each run of white space one space. Most prose has only single spaces, and need not be split."""
    text = text.strip()
    return text if text.isprintable() and "  " not in text else " ".join(text.split())


def start_of(text: str, characters: int) -> str:
    """Returns about this much of a text as one line, which ends at a word if it can."""
    looked_at = 2 * characters + 16  # Indented text is as a rule less than half white space.
    line = folded(text[:looked_at])
    if len(line) <= characters and len(text) <= looked_at:
        return line
    words, _, last = line[: characters + 1].rpartition(" ")
    return (words if words and len(last) < 30 else line[:characters]) + "…"


def speaker_label(role: str, name: str) -> str:
    """A name is the caller's text, so it keeps nothing that could end the label."""
    return f"{role} ({folded(_NOT_IN_A_NAME.sub(' ', name[:LONGEST_NAME]))})" if name else role


def is_one_line(text: str) -> bool:
    return not _LINE_BREAK.search(text)


def quoted_whole(speaker: str, text: str) -> str:
    """Quotes a text as it is. One of several lines gets tags, so that none of its lines can pass for another's."""
    if is_one_line(text):
        return f"{speaker}: {escaped(text)}"
    return f'<{QUOTE_TAG} speaker="{speaker}">\n{escaped(text)}\n</{QUOTE_TAG}>'


@lru_cache(maxsize=64)
def quote_frame(counter: Counter, is_one_line: bool) -> int:
    """Returns the tokens that quoting adds to a text, with the mark of a gap after it."""
    return counter.text(quoted_whole("assistant", "" if is_one_line else "\n") + f"\n{GAP}\n")


def history_block(body: str, note: Note) -> str:
    """Wraps lines that are already escaped."""
    return f"<{TAGS['extract']}>\n{NOTES[note]}\n{body}\n</{TAGS['extract']}>"


@lru_cache(maxsize=64)
def block_frame(counter: Counter, has_extract: bool) -> int:
    """Returns the tokens that one history block adds to its lines."""
    notes: Sequence[Note] = ("earlier", "progress") if has_extract else ("brief",)
    return max([counter.text(history_block(GAP, note)) for note in notes])


def escaped(text: str) -> str:
    return _OPENS_A_TAG.sub("&lt;", text) if "<" in text or "＜" in text else text


def ends_of(text: str, characters: int, advice: str = "") -> str:
    """Returns the text's start and end around a marker, unless that would be no shorter than the text."""
    marker = f"\n[… {len(text) - characters} characters trimmed.{advice} …]\n"
    if len(text) <= characters + len(marker):
        return text
    ending = characters // 3
    return text[: characters - ending] + marker + text[len(text) - ending :]


def shrunk(render: Callable[[int], str], characters: int, most: int, size_of: Callable[[str], int]) -> tuple[str, int]:
    """Renders with ever fewer characters until the text fits or has none. Returns it and its size."""
    while (size := size_of(text := render(characters))) > most and characters:
        characters = min(characters - 1, min(characters, len(text)) * most // size)
    return text, size


def clipped(text: str, tokens: int, size_of: Callable[[str], int]) -> str | None:
    """Returns as much of the start as has this size, ending at a word, or None if that is nothing."""
    kept = text
    while (size := size_of(kept)) > tokens:
        text = text[: max(0, min(len(text) - 1, len(text) * tokens // size))]
        words, space, last = text.rpartition(" ")
        text = words if space and len(last) < 30 else text
        if not text.strip():
            return None
        kept = text + "…"
    return kept
