import base64
import hashlib
import os
import random

import pytest
import tiktoken
import tiktoken.load
import tiktoken.registry
import toktok
from tiktoken_ext import openai_public

from tests.harness import ROOT
from trimproxy.counting.encodings import EMBEDDED, load_encoding
from trimproxy.refusal import SetupError

PIECES = [*" \n\t\r.,'\"{}/_-09aZéß́ǅ漢かनेя😀\u200d\u2028\x00", "'s", "'LL", "<|endoftext|>", "12345", "   ", "\r\n"]


def samples():
    dice = random.Random(0)
    made = ["".join(dice.choices(PIECES, k=dice.randrange(40))) for _ in range(2000)]
    return made + [path.read_text("utf-8") for path in sorted((ROOT / "proxy" / "trimproxy" / "counting").glob("*.py"))]


@pytest.fixture
def no_downloads(monkeypatch):
    def refuse(url):
        raise OSError("no network")

    monkeypatch.setattr(tiktoken.load, "read_file", refuse)


@pytest.mark.parametrize("name", EMBEDDED)
def test_counts_are_tiktokens(name, monkeypatch):
    """tiktoken splits and merges. It would download its vocabulary, so it gets toktok's, if that has the same hash."""

    def vocabulary(url, expected_hash):
        embedded = toktok._encoding(name)
        tokens = sorted(embedded.token_byte_values(), key=embedded.encode_single_token)
        file = b"".join(b"%b %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
        assert hashlib.sha256(file).hexdigest() == expected_hash
        return {token: rank for rank, token in enumerate(tokens)}

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", vocabulary)
    oracle = tiktoken.Encoding(**getattr(openai_public, name)())
    texts = samples()
    encoding, expected = load_encoding(name), [len(oracle.encode_ordinary(text)) for text in texts]
    assert encoding(texts) == expected


@pytest.mark.parametrize("name", EMBEDDED)
def test_a_batch_counts_as_its_texts_do(name):
    count, texts = load_encoding(name), samples()
    assert count(texts) == [count([text])[0] for text in texts]


@pytest.mark.parametrize("name", EMBEDDED)
@pytest.mark.parametrize("character", [" ", "\n", "a", "^", "1", "漢", "\ud83d"], ids=ascii)
def test_a_million_of_one_character(name, character):
    long, short = load_encoding(name)([character * 1_000_000, character * 10_000])
    assert long == pytest.approx(100 * short, rel=0.02)


def test_special_tokens_and_half_an_emoji_are_plain_text():
    count = load_encoding("o200k_base")
    assert count(["<|endoftext|>", "a\ud83d"]) == [7, 2]
    assert count(["a\ud83d"] * 20) == [2] * 20


def test_built_in_encodings_need_no_download_under_tiktokens_name(no_downloads):
    assert load_encoding("tiktoken:cl100k_base")(["hello world"]) == [2]


def test_any_encoding_that_tiktoken_knows(monkeypatch):
    tiktoken.list_encoding_names()
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"ab": 256}
    made = {"name": "tiny", "pat_str": r"\s+(?!\S)|\s+|\S+", "mergeable_ranks": ranks, "special_tokens": {"<e>": 257}}
    monkeypatch.setitem(tiktoken.registry.ENCODING_CONSTRUCTORS, "tiny", lambda: made)
    assert load_encoding("tiktoken:tiny")(["abc", "<e>", "", " " * 1_000_000, "\ud83d"]) == [
        2,
        3,
        0,
        1_000_000,
        3,
    ]


@pytest.mark.parametrize(
    ("name", "fix"),
    [("o200k", "Use o200k_base"), ("tiktoken:nope", "It has gpt2"), ("tiktoken:r50k_base", "set TIKTOKEN_CACHE_DIR")],
)
def test_what_cannot_be_loaded_names_the_fix(name, fix, no_downloads, monkeypatch, tmp_path):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", os.fspath(tmp_path))
    with pytest.raises(SetupError, match=fix):
        load_encoding(name)
