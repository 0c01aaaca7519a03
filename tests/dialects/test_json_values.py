"""The JSON writer, whose bytes reach upstreams and stored keys."""

import json

import pytest

from trimproxy.json_values import encode


def test_every_character_is_spelled_as_the_standard_library_spells_it():
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x11000)]))
    assert encode(text) == json.dumps(text, ensure_ascii=False).encode()


@pytest.mark.parametrize(("text", "spelled"), [("é", "é".encode()), ("\ud83d", rb"\ud83d")])
def test_layouts(text, spelled):
    assert encode({"a": text, "b": 1}) == b'{"a":"%b","b":1}' % spelled
    assert encode({"a": text, "b": 1}, indent=0) == b'{"a": "%b", "b": 1}' % spelled
    assert encode({"a": text, "b": 1}, indent=2) == b'{\n  "a": "%b",\n  "b": 1\n}' % spelled


def test_nan_can_be_refused():
    with pytest.raises(ValueError, match="not JSON compliant"):
        encode([float("nan")], refuse_nan=True)
