"""Finds the cues in a text, and says how likely it is to hold words that are meant to last."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, product

from trimproxy.fitting.extract.cues import COMMON_WORDS, LANGUAGES, TOPICS, Cues

# A missed rule is a loss, but a missed correction is a lie, so change weighs the most.
WEIGHTS = {"change": 5, "scope": 4, "need": 4, "order": 3, "condition": 2, "hint_of_change": 2, "hint": 1}
ACKNOWLEDGED = 3  # An answer that acknowledges the message adds this.
MOST_WORTH = 6  # Beyond this, more cues make a rule no surer, and must not lift it over its correction.
IN_A_QUESTION = 1 / 2  # A question is mostly about the matter at hand, so its cues count for less.
IN_PASSING = 2 / 3  # So do those in the middle of a message, since people open or close with what matters.
SHORT_SENTENCE = 100  # This is in characters.

# Bytes are translated many times faster than text is, so the signs of ASCII are dealt with apart from the others.
_CLAUSE_ENDS, _OTHER_SIGNS = b".,;:!?()\n", b'"#$%&*+-/<=>@[\\]_`{|}~'
_PLAINER = bytes.maketrans(_CLAUSE_ENDS + _OTHER_SIGNS, b"^" * len(_CLAUSE_ENDS) + b" " * len(_OTHER_SIGNS))
_OTHER_CLAUSE_END = re.compile("[–—…¿¡。，、；：！？（）،؛؟।“”«»„「」]")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # These are Thai, Japanese, Chinese and Korean.
_UNSPACED_LETTER = re.compile(f"([{_UNSPACED}])")
# Apostrophes and Arabic's vowels are often left out, and the Turkish İ folds to an i with a dot of its own.
_OPTIONAL_MARKS = re.compile("[’ʼ\u064b-\u0652\u0307]")
_ACCENTS = re.compile("[\u0300-\u036f]")
# A sentence ends with its line, at a mark of a script that has no spaces, or at another mark that a space follows.
_SENTENCE = re.compile(r"(?:[^.!?؟।。！？\n]++|[.!?؟।](?=\S))*+[.!?؟।。！？]?")
_UNSPACED_PAIR = re.compile(f"(?=([{_UNSPACED}] [{_UNSPACED}]))")
STEM_LETTERS = 5


def _listed(field: str) -> list[str]:
    return [word.strip() for cues in LANGUAGES.values() for word in getattr(cues, field).split(",") if word]


_STAND_INS = dict.fromkeys(_listed("lead_in"), "^") | dict.fromkeys(_listed("filler"), "")
_REPLACED = frozenset(_STAND_INS)


def words_of(text: str) -> list[str]:
    """Splits a text into words of lower case, with `^` at each end of a clause."""
    text = text.casefold()
    if not text.isascii():
        text = " ".join(_UNSPACED_LETTER.split(_OTHER_CLAUSE_END.sub("^", _OPTIONAL_MARKS.sub("", text))))
    words = text.encode(errors="replace").translate(_PLAINER, b"'").replace(b"^", b" ^ ").decode().split()
    return ["^", *(words if _REPLACED.isdisjoint(words) else filter(None, map(_STAND_INS.get, words, words))), "^"]


def _phrases(cues: str, has_optional_accents: bool) -> Iterator[list[str]]:
    unaccented = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", cues)))
    for cue in {*cues.split(","), *(unaccented.split(",") if has_optional_accents else ())}:
        for choice in product(*[word.split("/") for word in cue.split()]):
            if choice:
                yield words_of(" ".join(choice))[1:-1]


def _index() -> dict[str | tuple[str, str], list[tuple[str, str]]]:
    """Files each phrase under its last two words, or its only one, so that a text is searched for few phrases."""
    index = defaultdict(list)
    for language, cues in LANGUAGES.items():
        for kind in set(Cues._fields) - {"lead_in", "filler"}:
            # People often leave out accents. In Vietnamese, that would make a cue into another common word.
            for words in _phrases(getattr(cues, kind), has_optional_accents=language != "Vietnamese"):
                index[(words[-2], words[-1]) if len(words) > 1 else words[0]].append((f" {' '.join(words)} ", kind))
    return dict(index)


_TOPIC_OF = {word: f"#{number}" for number, topic in enumerate(TOPICS) for word in topic.split()}
_TOPICAL = frozenset(_TOPIC_OF)
_COMMON = frozenset(COMMON_WORDS.split())
_INDEX = _index()
_KEYS = frozenset(_INDEX)


def cues_in(words: Sequence[str]) -> set[str]:
    """Names the kinds of cue that these words hold."""
    if not (keys := _KEYS.intersection(chain(words, pairwise(words)))):
        return set()
    joined = f" {' '.join(words)} "
    return {kind for key in keys for phrase, kind in _INDEX[key] if phrase in joined}


def stems_of(words: Sequence[str]) -> set[str]:
    """Returns what two statements may have in common: the starts of these words, and their topics.

    Where words are not spaced, each pair of letters stands for one.
    """
    telling = set(words) - _COMMON
    stems = {word.removesuffix("s")[:STEM_LETTERS] for word in telling if len(word) > 2}
    stems.update(map(_TOPIC_OF.__getitem__, _TOPICAL & telling))
    return stems if (joined := " ".join(words)).isascii() else stems.union(_UNSPACED_PAIR.findall(joined))


def sentences_of(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE.findall(text))))


def is_question(text: str) -> bool:
    return text.endswith(("?", "？", "؟"))


def most_worth(kinds: Iterable[str], *, is_acknowledged: bool) -> float:
    """Weighs a message as if each of its kinds of cue stood where it counts in full."""
    return _worth([WEIGHTS[kind] for kind in kinds], is_acknowledged)


def worth_of(sentences: Sequence[tuple[str, set[str]]], *, is_acknowledged: bool) -> float:
    """Weighs a message, given each of its sentences with its kinds of cue. Each kind counts once."""
    weights: dict[str, float] = {}
    for at, (sentence, kinds) in enumerate(sentences):
        share = IN_A_QUESTION if is_question(sentence) else 1 if at in (0, len(sentences) - 1) else IN_PASSING
        for kind in kinds:
            # A correction is often put as a short, polite question.
            weight = WEIGHTS.get(kind, 0) * (1 if kind == "change" and len(sentence) <= SHORT_SENTENCE else share)
            weights[kind] = max(weights.get(kind, 0), weight)
    return _worth(weights.values(), is_acknowledged)


def _worth(weights: Iterable[float], is_acknowledged: bool) -> float:
    return min(MOST_WORTH, sum(weights) + ACKNOWLEDGED * is_acknowledged)
