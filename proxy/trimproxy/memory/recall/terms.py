"""Turns text in any script into search terms. A term is a 32-bit hash, which is the same in every process."""

import re
import struct
import threading
import unicodedata
from functools import lru_cache
from zlib import crc32

import regex
from Stemmer import Stemmer  # type: ignore[import-not-found]

from trimproxy.memory.recall.words import PLAIN_FORMS, STOPWORDS, TIME_WORDS, UNSPACED_STOPWORDS

TERM = "<u4"
TERM_BYTES = 4
TERMS_A_WORD = 2  # A word gives the term of its stem, and that of a looser stem.
LOOSE_CHARS = 5
LONG_WORD = 12  # No ending reaches the first letters of a word this long, so its loose stem needs no stemmer.
LONGEST_WORD = 64
MOST_PARTS = 10  # A word with more is encoded data, whose parts mean nothing.
CACHED_CHUNKS = 1 << 16

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_RUN = regex.compile(rf"([{_UNSPACED}]+)")
_UNSPACED_STOPWORD = regex.compile("|".join(sorted(UNSPACED_STOPWORDS, key=len, reverse=True)))
_IDEOGRAPH = regex.compile(r"\p{Han}")
_WORD = regex.compile(rf"\w{{1,{LONGEST_WORD}}}")  # Unlike that of `re`, this \w takes in combining marks.
_IDENTIFIER_PART = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[^\p{Lu}\d_]+|\d+")
_ASCII_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")  # This is the same rule, and runs faster.
_HASH = re.compile(r"[0-9a-f]{7,}")
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_SPEAKER_LABEL = regex.compile(r"(\w{1,32}(?: \w{1,32})?)(?:: |：)")  # Group chats write "Asha: hello".
_MARKS_TO_SPACES = bytes(code if code > 127 or _WORD.match(chr(code)) else ord(" ") for code in range(256))

# A chat does not declare its language, so a word is stemmed by its script.
_LANGUAGES = {
    "LATIN": "english",
    "DEVANAGARI": "nepali",
    "CYRILLIC": "russian",
    "ARABIC": "arabic",
    "GREEK": "greek",
    "TAMIL": "tamil",
}


class _TermsByChunk(dict[bytes, bytes]):
    """Works out a chunk's terms when it is first seen. Reading a plain dict is what makes indexing fast."""

    def __missing__(self, chunk: bytes) -> bytes:
        terms = _chunk_terms(chunk.decode())
        if len(chunk) <= LONGEST_WORD:
            if len(self) >= CACHED_CHUNKS:
                self.clear()
            self[chunk] = terms
        return terms


class _Stemmers(threading.local):
    """Each thread has its own stemmers, because they cannot be shared."""

    def __init__(self) -> None:
        self.stem = {language: Stemmer(language, 0).stemWord for language in (*_LANGUAGES.values(), "spanish")}


_pack_two_terms = struct.Struct("<2I").pack
_terms_of_chunk = _TermsByChunk().__getitem__
_stemmers = _Stemmers()


def terms_of(text: str) -> bytes:
    """Returns the text's terms, packed as `TERM`. The text is first split into chunks at ASCII's spaces and marks."""
    if "\\" in text:  # Tool calls and many results are JSON.
        text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    return b"".join(map(_terms_of_chunk, text.encode(errors="replace").translate(_MARKS_TO_SPACES).split()))


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def without_speaker(text: str) -> str:
    label = _SPEAKER_LABEL.match(text)
    return text[label.end() :] if label else text


def speaker_term(name: str, text: str) -> int:
    """Returns the first term of the message's name, or else of the label that opens its text, or else 0."""
    if not name and (label := _SPEAKER_LABEL.match(text)):
        name = label[1]
    return int.from_bytes(terms_of(name)[:TERM_BYTES], "little") if name else 0


def _chunk_terms(chunk: str) -> bytes:
    if chunk.isascii():
        return _word_terms(chunk)
    runs = _UNSPACED_RUN.split(unicodedata.normalize("NFKC", chunk))
    words = _WORD.findall(" ".join(runs[::2]))
    return b"".join([*map(_word_terms, words), *map(_unspaced_terms, runs[1::2])])


def _unspaced_terms(run: str) -> bytes:
    """Takes each pair of characters for a word, and each ideograph too, since one can be a word by itself."""
    pieces = _UNSPACED_STOPWORD.split(run)
    pairs = [piece[at : at + 2] for piece in pieces for at in range(len(piece) - 1)]
    return b"".join(map(_term, pairs + _IDEOGRAPH.findall("".join(pieces))))


def _word_terms(word: str) -> bytes:
    """Returns the terms of a word. An identifier is found by its parts, and whole in both snake and camel case."""
    if len(word) > LONGEST_WORD or word.isdigit() or _HASH.fullmatch(word):
        return _exact_terms(word.casefold())
    parts = (_ASCII_PART if word.isascii() else _IDENTIFIER_PART).findall(word)
    if len(parts) <= 1:
        return _part_terms(parts[0].casefold()) if parts else b""
    whole = "".join(parts).casefold()
    if len(parts) > MOST_PARTS:
        return _exact_terms(whole)
    return b"".join(map(_part_terms, [*map(str.casefold, parts), whole]))


@lru_cache(maxsize=CACHED_CHUNKS // 4)
def _part_terms(word: str) -> bytes:
    """Returns the term of the stem, and that of a looser stem which serves languages that have no stemmer here."""
    if word in STOPWORDS:
        return b""
    if word[-1].isdigit():
        return _exact_terms(word)
    word = PLAIN_FORMS.get(word, word)
    script = "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    stem_in = _stemmers.stem
    loose = stem = stem_in[_LANGUAGES[script]](word) if script in _LANGUAGES else word
    if script == "LATIN" and len(word) < LONG_WORD:
        loose = min(stem_in["spanish"](word), stem_in["spanish"](stem), key=len)
    return _terms(stem, loose) if word.isascii() else _terms(_unaccented(stem), _unaccented(loose))


def _exact_terms(word: str) -> bytes:
    return _terms(word, word)


def _unaccented(word: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFD", word))


def _terms(stem: str, loose: str) -> bytes:
    return _pack_two_terms(crc32(stem.encode()), crc32(f"{loose[:LOOSE_CHARS]}*".encode()))


def _term(form: str) -> bytes:
    return crc32(form.encode()).to_bytes(TERM_BYTES, "little")


TIME_TERMS = b"".join(terms_of(word)[:TERM_BYTES] for word in TIME_WORDS)
