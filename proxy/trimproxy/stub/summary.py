"""Answers the proxy's summary requests with sentences picked from them."""

import re

OPEN, CLOSE = "<transcript>\n", "\n</transcript>"
SPEAKER = re.compile(r"^(user|assistant|tool): ", re.MULTILINE)
# A sentence ends at a stop and a space, at a full-width stop, or with its line.
SENTENCE_END = re.compile(r"(?<=[.!?।])\s+|(?<=[。！？])|\n")
# A name is a capitalised word that does not open its sentence.
NAME_OR_NUMBER = re.compile(r"(?<=[\w,:] )[A-ZÀ-ÖØ-ÞА-Я]\w+|\d+")
PERSONAL = re.compile(
    r"\b(?:my|name|i am|i'm|i have|i live|prefer|like|love|hate|allergic|always|never|must|remember|decided"
    r"|mi|me llamo|soy|vivo|prefiero|gusta|siempre|nunca)\b",
    re.IGNORECASE,
)
NOTHING = "Nothing of note."


def summarise(request: str, room: int) -> str | None:
    """Returns a summary of at most `room` characters, or None if the text asks for no summary."""
    body, closed, instruction = request.rpartition(CLOSE)
    lead, opened, transcript = body.partition(OPEN)
    if not (opened and closed) or "\n" in instruction.strip():
        return None
    earlier = _sentences(lead.partition("<summary>")[2].rpartition("</summary>")[0].replace(NOTHING, ""))
    parts = SPEAKER.split(transcript)
    said = [text for role, text in zip(parts[1::2], parts[2::2], strict=True) if role == "user"]
    fresh = _sentences("\n".join(said))
    ranked = sorted(fresh, key=_worth, reverse=True)
    # Questions and small talk are a last resort: once in, they would hold the room against later facts.
    wanted = [*earlier, *(sentence for sentence in ranked if _worth(sentence) > 0)] or ranked[:1]
    chosen, left = set(), room + 1
    for sentence in dict.fromkeys(wanted):
        if len(sentence) < left:
            chosen.add(sentence)
            left -= len(sentence) + 1
    summary = " ".join(sentence for sentence in dict.fromkeys([*earlier, *fresh]) if sentence in chosen)
    return summary or _clip(wanted[0] if wanted else NOTHING, room)


def _sentences(text: str) -> list[str]:
    """Splits a text, and ends each sentence in a stop, so that a summary splits alike when it comes back."""
    sentences = filter(None, map(str.strip, SENTENCE_END.split(text)))
    return [f"{sentence}." if sentence[-1].isalnum() else sentence for sentence in sentences]


def _worth(sentence: str) -> int:
    if sentence.endswith(("?", "？")):
        return -1
    worth = 2 if PERSONAL.search(sentence) else 0
    if NAME_OR_NUMBER.search(sentence):
        worth += 1
    return worth


def _clip(sentence: str, room: int) -> str:
    return sentence if len(sentence) <= room else sentence[:room].rsplit(" ", 1)[0][: room - 1] + "…"
