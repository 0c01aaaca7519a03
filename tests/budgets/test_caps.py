"""Caps on media, bytes and messages."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from tests.budgets.overflows import LOOK_ALIKES, openai
from tests.budgets.rig import APIS
from tests.counting.files import data_url, pdf
from tests.harness import assistant, turns, user
from trimproxy.budgets.caps import Excess, read_excess
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.media import without_media

CHAT, MESSAGES, RESPONSES = APIS
TASK = user("Book the train.")


def error(message):
    return json.dumps(openai(message)).encode()


def shot(api, number, size=10):
    """A step that ends in a screenshot."""
    url, name = data_url("image/png", b"%09d" % number + bytes(size)), f"c{number}"
    if api == MESSAGES:
        image = {"type": "image", "source": {"type": "base64", "data": url.partition(",")[2]}}
        call = {"type": "tool_use", "id": name, "name": "look", "input": {}}
        return [assistant([call]), user([{"type": "tool_result", "tool_use_id": name, "content": [image]}])]
    if api == RESPONSES:
        call = {"type": "function_call", "call_id": name, "name": "look", "arguments": "{}"}
        output = [{"type": "input_image", "image_url": url}]
        return [call, {"type": "function_call_output", "call_id": name, "output": output}]
    return [assistant("Looking."), user([{"type": "image_url", "image_url": {"url": url}}])]


def shots(api, count, size=10):
    return [TASK, *(item for number in range(count) for item in shot(api, number, size))]


def images(call):
    return sum(json.dumps(call.json).count(f'"type": "{kind}"') for kind in ("image", "image_url", "input_image"))


def items(call):
    return call.json.get("input") or call.json["messages"]


def grow(rig, histories, api=CHAT):
    """Returns what the upstream took each time, how many calls it refused, and how often the prefix changed."""
    taken, refused = [], 0
    for history in histories:
        assert rig.ask(history, api).status_code == 200
        taken.append(items(rig.calls[-1]))
        refused += len(rig.calls) - 1
        assert taken[-1][-1] == history[-1]
    return taken, refused, sum(later[: len(earlier)] != earlier for earlier, later in pairwise(taken))


@pytest.mark.parametrize(
    ("message", "excess"),
    [
        ("Too much media: 3 document pages + 101 images > 100", ("pages and images", 100)),
        ("too many images and documents: 104 + 1 > 100", ("attachments", 100)),
        ("messages.4.content.0.pdf.source.base64.data: A maximum of 100 PDF pages may be provided.", ("pages", 100)),
        (
            "messages.2.content.1.image.source.base64.data: At least one of the image dimensions exceed max allowed "
            "size for many-image requests: 2000 pixels",
            ("images", 20),
        ),
        ("At most 1 image(s) may be provided in one request.", ("images", 1)),
        ("Upstream request failed: [invalid_request_error] Too many images in request: 67 > 64.", ("images", 64)),
        ("Invalid data for image - too many images in request (max 32)", ("images", 32)),
        ("Too many images.", ("images", None)),
        ("Chat history exceeds the 800-message limit", ("messages", 800)),
        ("Invalid 'messages': array too long. Expected an array with maximum length 2048, but", ("messages", 2048)),
    ],
)
def test_wordings(message, excess):
    assert read_excess(400, error(message)) == read_excess(413, error(message)) == Excess(*excess)


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_no_cap(name):
    assert read_excess(*LOOK_ALIKES[name]) is None


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("wording", ["At most 20 image(s) may be provided in one request.", "Too many images."])
def test_the_oldest_images_give_way_in_steps(rig, api, wording):
    rig.answer_with(400, error(wording), when=lambda call: images(call) > 20)
    taken, refused, moves = grow(rig, [shots(api, count) for count in range(18, 50)], api)
    assert refused == 1 and moves <= 5
    assert len(taken[-1]) == len(shots(api, 49)) and taken[-1][-10:] == shots(api, 49)[-10:]


def test_the_headers_say_what_was_done(rig):
    before = rig.ask(shots(CHAT, 5)).headers["x-trim-tokens-before"]
    rig.answer_with(400, error("At most 1 image(s) may be provided"), when=lambda call: images(call) > 1)
    headers = rig.ask(shots(CHAT, 5)).headers
    assert (headers["x-trim-media-removed"], headers["x-trim-tokens-before"]) == ("4", before)
    assert int(headers["x-trim-tokens-after"]) < int(before) / 4
    assert "x-trim-media-removed" not in rig.ask(shots(CHAT, 1)).headers


@pytest.mark.parametrize("page", [b"", b"<h1>413 Request Entity Too Large</h1>"])
def test_media_give_way_to_a_cap_on_bytes(rig, page):
    rig.answer_with(413, page, when=lambda call: len(call.body) > 100_000)
    taken, refused, moves = grow(rig, [shots(CHAT, count, 3000) for count in range(20, 50)])
    assert refused == 1 and moves <= 5 and len(taken[-1]) == len(shots(CHAT, 49))


def test_text_gives_way_to_a_cap_on_bytes(rig):
    rig.answer_with(413, b"", when=lambda call: len(call.body) > 40_000)
    taken, refused, moves = grow(rig, [turns(count) for count in range(100, 200, 3)])
    assert refused == 1 and moves <= 5 and len(json.dumps(taken[-1])) > 8000


def test_a_413_that_no_retry_cures_teaches_nothing(rig):
    rig.answer_with(413, b"")
    assert rig.ask(turns(100)).status_code == 413
    rig.upstream.handler = None
    assert rig.is_whole(turns(100))


def test_requests_that_meet_a_cap_together_all_recover(rig):
    rig.answer_with(400, error("At most 3 image(s) may be provided"), when=lambda call: images(call) > 3)
    with ThreadPoolExecutor(6) as pool:
        assert {reply.status_code for reply in pool.map(rig.ask, [shots(CHAT, 9)] * 6)} == {200}


def test_a_file_that_is_too_long_is_refused_once_and_does_not_end_the_chat(rig):
    source = {"type": "base64", "data": data_url("application/pdf", pdf(30)).partition(",")[2]}
    sent = [user([{"type": "document", "source": source}, {"type": "text", "text": "Read it."}])]
    refusal = error("A maximum of 20 PDF pages may be provided.")
    rig.answer_with(400, refusal, when=lambda call: b'"document"' in call.body)
    assert rig.ask(sent, MESSAGES).content == refusal and len(rig.calls) == 1
    cited = assistant([{"type": "text", "text": "So.", "citations": [{"document_index": 0}]}])
    assert rig.ask([*sent, cited, user("Go on.")], MESSAGES).status_code == 200
    assert b"Read it." in rig.calls[0].body and b"document_index" not in rig.calls[0].body


def test_signed_thinking_is_told_that_its_prefix_changed(rig):
    rig.model = f"claude-sonnet-5-5-{rig.model}"
    rig.answer_with(400, error("At most 3 image(s) may be provided"), when=lambda call: images(call) > 3)
    rig.ask(shots(MESSAGES, 9), MESSAGES, thinking={"type": "adaptive"})
    assert "block_binding" in rig.calls[-1].json["thinking"]


def test_a_cap_binds_neither_another_tenant_nor_budget_none(rig):
    rig.answer_with(400, error("At most 3 image(s) may be provided"), when=lambda call: images(call) > 3)
    for key in ("alice", "bob"):
        assert rig.ask(shots(CHAT, 9), key=key).status_code == 200 and len(rig.calls) == 2
    rig.model = f"never-{rig.model}"
    assert rig.ask(shots(CHAT, 9)).status_code == 400 and len(rig.calls) == 1


def test_a_marker_keeps_the_cache_marker_and_all_else_keeps_its_bytes():
    others = b'{"type": "text", "text": "data:a;base64,", "n": 1.50},{"type":"document","source":{"type":"text"}}'
    item = b'{"role": "user", "content": [%b,{"type":"new","url":"data:a;base64,AA","cache_control":{}}]}' % others
    edited = without_media(item, DIALECTS["messages"].names)
    assert others in edited and without_media(edited, DIALECTS["messages"].names) == edited
    marker = json.loads(edited)["content"][-1]
    assert marker["cache_control"] == {} and "was removed" in marker["text"]
