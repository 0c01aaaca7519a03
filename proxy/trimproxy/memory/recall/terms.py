"""Text as search terms, in any script. A term is a 32-bit hash, the same in every process."""

import unicodedata
from functools import lru_cache
from zlib import crc32

import regex
from Stemmer import Stemmer  # type: ignore[import-not-found]

from trimproxy.memory.recall.words import STOPWORDS, TIME_WORDS, UNSPACED_STOPWORDS

TERM = "<u4"
TERM_BYTES = 4
LOOSE_CHARS = 5
LONGEST_WORD = 64
MOST_PARTS = 10  # a word with more is encoded data, whose parts mean nothing

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_RUN = regex.compile(rf"([{_UNSPACED}]+)")
_UNSPACED_STOPWORD = regex.compile("|".join(sorted(UNSPACED_STOPWORDS, key=len, reverse=True)))
_IDEOGRAPH = regex.compile(r"\p{Han}")
_WORD = regex.compile(rf"\w{{1,{LONGEST_WORD}}}")  # unlike that of `re`, this \w takes in combining marks
_IDENTIFIER_PART = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[^\p{Lu}\d_]+|\d+")
_HASH = regex.compile(r"[0-9a-f]{7,}")
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_JSON_ESCAPE = regex.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_SPEAKER_LABEL = regex.compile(r"(\w{1,32}(?: \w{1,32})?)(?:: |：)")  # as group chats write it: "Asha: hello"
_SPACED_OUT = "".join(chr(code) if _WORD.match(chr(code)) else " " for code in range(128))

# A chat does not declare its language, so a word is stemmed by its script.
_STEMMERS = {
    "LATIN": "english",
    "DEVANAGARI": "nepali",
    "CYRILLIC": "russian",
    "ARABIC": "arabic",
    "GREEK": "greek",
    "TAMIL": "tamil",
}


def terms_of(text: str) -> bytes:
    """The text's terms in order, packed as `TERM`."""
    if "\\" in text:  # tool calls and many results are JSON
        text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    if text.isascii():  # splitting is faster than a pattern
        words = text.translate(_SPACED_OUT).split()
        if max(map(len, words), default=0) <= LONGEST_WORD:
            return b"".join(map(_word_terms, words))
    runs = _UNSPACED_RUN.split(unicodedata.normalize("NFKC", text))
    return b"".join([*map(_spaced_terms, runs[::2]), *map(_unspaced_terms, runs[1::2])])


def without_speaker(text: str) -> str:
    label = _SPEAKER_LABEL.match(text)
    return text[label.end() :] if label else text


def speaker_term(name: str, text: str) -> int:
    """The first term of the message's name, or else of the label that opens its text. 0 if there is none."""
    if not name and (label := _SPEAKER_LABEL.match(text)):
        name = label[1]
    return int.from_bytes(terms_of(name)[:TERM_BYTES], "little")


def is_dated(terms: bytes) -> bool:
    return not _TIME_TERMS.isdisjoint(memoryview(terms).cast("I"))


def _spaced_terms(text: str) -> bytes:
    return b"".join(map(_word_terms, _WORD.findall(text)))


def _unspaced_terms(run: str) -> bytes:
    """Pairs of characters stand in for words. An ideograph can be a word by itself."""
    pieces = _UNSPACED_STOPWORD.split(run)
    pairs = [piece[at : at + 2] for piece in pieces for at in range(len(piece) - 1)]
    return b"".join(map(_term, pairs + _IDEOGRAPH.findall("".join(pieces))))


@lru_cache(maxsize=1 << 15)  # words are bounded in length, so this is bounded in bytes
def _word_terms(word: str) -> bytes:
    """An identifier is found whole, in either of snake and camel case, and by its parts."""
    parts = [part.casefold() for part in _IDENTIFIER_PART.findall(word)]
    if len(parts) > MOST_PARTS or _HASH.fullmatch(word):
        parts = ["".join(parts)]
    forms = [form for part in parts if part not in STOPWORDS for form in _forms(part)]
    if len(parts) > 1:
        forms += _forms("".join(parts))
    return b"".join(map(_term, forms))


def _forms(word: str) -> list[str]:
    """The stem, and a looser one that serves Spanish and the languages that have no stemmer here."""
    language = _STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0])
    loose = stem = _stem(language, word) if language else word
    if language == "english":
        loose = min(_stem("spanish", word), _stem("spanish", stem), key=len)
    return [_unaccented(stem), _unaccented(loose)[:LOOSE_CHARS] + "*"]


def _stem(language: str, word: str) -> str:
    return str(Stemmer(language, 0).stemWord(word))  # threads cannot share a stemmer


def _unaccented(word: str) -> str:
    return word if word.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", word))


def _term(form: str) -> bytes:
    return crc32(form.encode()).to_bytes(TERM_BYTES, "little")


_TIME_TERMS = frozenset(memoryview(b"".join(terms_of(word)[:TERM_BYTES] for word in TIME_WORDS)).cast("I"))
