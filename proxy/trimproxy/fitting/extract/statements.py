"""A user's message as a statement: the words that a line shows of it, and how much they are worth keeping.

No sentence is shown without what it belongs to. Otherwise "Keep it short", said of one toast, and a line of a pasted
e-mail would both read as the user's rules. So a short message is shown whole, and a longer one always with its opening.
"""

import re
from itertools import pairwise, takewhile

from msgspec import Struct

from trimproxy.fitting.clients import typed_words
from trimproxy.fitting.extract import ranking
from trimproxy.fitting.extract.ranking import cues_in, is_question, sentences_of, words_of
from trimproxy.fitting.quoting import GAP, folded, start_of

SHORT = 320  # A message or a line of up to this many characters is never split.
OPENING, ENDING = 120, 80  # A longer message shows about this many characters of each of its ends.
LONGEST_RANKED = 4000  # This bounds the work on a line, and on a list of rules.
LONGEST_SHOWN = 1000
HALF_WORTH = 400  # A statement of this many characters is worth half as much as a short one with the same cues.
CHANGE_WEIGHT = 3  # Beside a shared word, a cue of change makes a correction this many times as likely.
ANSWER_OPENING = 120
LEAST_WORTH = 0.9  # A standing statement is worth at least this. With only a hint, it has to be very short.

_QUOTATION = re.compile(r'"[^"]{60,}+"|“[^“”]{60,}+”|«[^«»]{60,}+»|「[^「」]{30,}+」')
_REMARK = re.compile(r"[^\n?？؟]{16,160}+(?<!:)(?:\n|\Z)")  # It is a short first line that asks nothing.
_CHANGES = frozenset({"change", "hint_of_change"})
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s")


class Statement(Struct, frozen=True, gc=False):
    speaker: str  # This is empty unless the message names its speaker.
    text: str
    is_whole: bool
    worth: float  # With no cue, it is 0.
    is_remark: bool
    may_be_change: bool
    stems: str  # These are the stems of its words, in no set order, with a comma between them.

    def correction_weights(self) -> dict[str, int]:
        """Says, for each stem, how likely the statement is to overrule an earlier one that has the stem too."""
        stated, changed = set[str](), set[str]()
        for sentence in sentences_of(self.text):
            words, is_asked = words_of(sentence), is_question(sentence)
            kinds = cues_in(words) if self.may_be_change else ()
            if "change" in kinds or ("hint_of_change" in kinds and not is_asked):
                changed |= ranking.stems_of(words)
            elif not is_asked and len(sentence) <= ranking.SHORT_SENTENCE:
                stated |= ranking.stems_of(words)
        return dict.fromkeys(stated, 1) | dict.fromkeys(changed, CHANGE_WEIGHT)


def statement_of(speaker: str, text: str, answer: str) -> Statement:
    """`answer` is what the assistant said next."""
    sender, text = typed_words(text)
    is_whole = len(text) <= SHORT
    shown, ranked = (text, text) if is_whole else _excerpt(text)
    words = words_of(ranked)
    kinds = cues_in(words).intersection(ranking.WEIGHTS)
    is_acknowledged = bool(answer) and "acknowledgement" in cues_in(words_of(answer[:ANSWER_OPENING]))
    brevity, worth = 1 / (1 + len(shown) / HALF_WORTH), ranking.most_worth(kinds, is_acknowledged=is_acknowledged)
    # Most messages have no cue or too weak a one, and need not be read again sentence by sentence.
    if kinds and worth * brevity >= LEAST_WORTH:
        sentences = sentences_of(ranked)
        cued = [(each, cues_in(words_of(each)) if len(sentences) > 1 else kinds) for each in sentences]
        worth = ranking.worth_of(cued, is_acknowledged=is_acknowledged)
    is_remark = bool(_REMARK.match(text))
    stems = ",".join(ranking.stems_of(words))
    may_be_change = not _CHANGES.isdisjoint(kinds)
    return Statement(speaker or sender, folded(shown), is_whole, worth * brevity, is_remark, may_be_change, stems)


def _excerpt(text: str) -> tuple[str, str]:
    """Returns what is shown of a long message, and the part of that which is surely the user's own.

    People put their own words in the first and the last line. What lies between may be pasted.
    """
    prose = "\n".join(text.split("```")[::2]).strip()
    first, _, rest = prose.partition("\n")
    last = rest.rpartition("\n")[2].strip()
    introduces_paste = first.rstrip().endswith((":", "：")) and not text.startswith(f"{first}\n```")
    if introduces_paste and (rules := _list_of_rules(rest)):
        shown = start_of(f"{first} {rules}", LONGEST_SHOWN)
        return shown + f" {GAP}" * (rules != rest.strip()), shown

    opening, cued = _of_line(first[:LONGEST_RANKED], is_first=True)
    ending, cued_ending = "", ""
    if last and not (introduces_paste or last.startswith(">")):
        ending, cued_ending = _of_line(last[-LONGEST_RANKED:], is_first=False)
    # What is asked about a paste often follows it, so a message with no rule in it shows its end as well.
    final = sentences_of((last or first)[-4 * ENDING :])[-1:]
    if final and not cued_ending and final[0] not in opening and (not cued or len(final[0]) <= ENDING):
        ending = final[0] if len(final[0]) <= 2 * ENDING else final[0][-ENDING:].split(" ", 1)[-1]
    shown = " ".join(filter(None, [opening, GAP, ending]))
    return start_of(shown, LONGEST_SHOWN), f"{cued or opening}\n{cued_ending}" if cued or cued_ending else opening


def _of_line(line: str, *, is_first: bool) -> tuple[str, str]:
    """Returns what is shown of a line, and the sentences of it that have a cue."""
    line = line.strip()
    if line.startswith(">"):
        return "", ""
    unquoted = _QUOTATION.sub(GAP, line)
    if len(line) <= SHORT:
        is_cued = _is_cued(unquoted)
        return line if is_cued or is_first else "", unquoted if is_cued else ""
    sentences = sentences_of(unquoted)
    cued = [at for at, sentence in enumerate(sentences) if len(sentence) <= SHORT and _is_cued(sentence)]
    kept = {*cued}
    for at in cued:  # A sentence that leans on the one before it stays with that one.
        for later in range(max(1, at), min(at + 2, len(sentences))):
            kept.update((later - 1, later) if _leans(sentences[later]) else ())
    length = 0
    for at, sentence in enumerate(sentences if is_first else ()):
        if length < OPENING:
            kept.add(at)
        length += len(sentence)
    pieces: list[str] = []
    for before, at in pairwise([-1, *sorted(kept)]):
        is_long = len(sentences[at]) > SHORT
        pieces += [GAP] * bool(pieces and at > before + 1) + [start_of(sentences[at], OPENING if is_long else SHORT)]
    return " ".join(pieces), " ".join([sentences[at] for at in cued])


def _list_of_rules(text: str) -> str:
    """Returns the list that opens this text, if at least a third of its items have a cue."""
    items = [*takewhile(_LIST_ITEM.match, text[:LONGEST_RANKED].strip().splitlines())]
    cued = sum([_is_cued(_LIST_ITEM.sub("", item, count=1)) for item in items])
    return "\n".join(items) if 3 * cued >= len(items) else ""


def _is_cued(text: str) -> bool:
    """Says whether the text has more than a hint."""
    return any(ranking.WEIGHTS.get(kind, 0) > ranking.WEIGHTS["hint"] for kind in cues_in(words_of(text)))


def _leans(sentence: str) -> bool:
    return "leaning" in cues_in(words_of(sentence)[:3]) or sentence.startswith(("But ", "So "))
