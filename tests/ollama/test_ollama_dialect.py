"""Ollama's requests and replies, in process."""

import json

import pytest

from tests.counting.totals import total
from tests.fitting import fit
from tests.harness import assistant, turns, user
from tests.ollama.samples import PICTURE, step
from trimproxy.content import Media, Usage
from trimproxy.dialects import DIALECTS, dialect_of_body
from trimproxy.dialects.media import without_media

OLLAMA = DIALECTS["ollama"]


def test_images_are_measured_and_thinking_is_reasoning():
    message = OLLAMA.reading.message({"role": "Assistant", "content": "So.", "thinking": "Hm.", "images": [PICTURE]})
    assert (message.role, message.texts, message.reasoning, message.other) == ("assistant", ("So.",), ("Hm.",), ())
    assert message.media == (Media("image", 640, 480),)


def test_tools_count_as_their_json_and_a_format_as_nothing():
    body = {"model": "qwen3:8b", "messages": [user("Hi")]}
    schema = {"type": "object", "properties": {f"field_{n}": {"type": "string"} for n in range(40)}}
    tools = [{"type": "function", "function": {"name": "look", "parameters": schema}}]
    plain = total(body, api="ollama")
    assert total(body | {"format": schema}, api="ollama") == plain
    assert total(body | {"tools": tools}, api="ollama") > plain + len(json.dumps(schema)) // 4


def test_markers_take_the_place_of_images_in_content_that_stays_a_string():
    item = json.dumps(user("Which?") | {"images": [PICTURE] * 2}).encode()
    edited = without_media(item, OLLAMA.names)
    message = json.loads(edited)
    assert message["images"] == [] and message["content"].count("an image was removed") == 2
    assert message["content"].endswith("Which?") and without_media(edited, OLLAMA.names) == edited


def test_a_huge_step_is_shortened_and_its_arguments_stay_an_object():
    call, result = step("write", "done " * 5000, text="line " * 5000)
    messages = [user("Go on."), call | {"thinking": "hm " * 5000}, result | {"images": [PICTURE] * 9}]
    fitted = fit(messages, "ollama", budget=3000, tokenizer="o200k_base")
    _, call, result = fitted.items
    assert fitted.result.tokens_after <= 3000
    assert call["tool_calls"][0]["function"]["arguments"]["text"].startswith("line ") and call["thinking"]
    assert result["tool_name"] == "write" and result["images"] == []


def test_what_the_user_answered_through_a_tool_outlives_a_cut_with_no_ids():
    asked = step("ask_user", "Never touch the tests.", question="Any rules?")
    work = [message for number in range(60) for message in step("read", "secret " * 150, at=number)]
    fitted = fit([user("Tidy up."), *asked, *work], "ollama", budget=4000)
    assert asked[1] not in fitted.items and "Never touch the tests." in fitted.items[0]["content"]
    assert "secret" not in fitted.items[0]["content"]


def test_user_messages_that_a_cut_joins_keep_their_images():
    work = [message for number in range(30) for message in step("read", "word " * 150, at=number)]
    task, remark = (
        user(f"Look at the {which} picture with care.") | {"images": [PICTURE]} for which in ("first", "next")
    )
    opening = fit([task, *work, remark, *work], "ollama", budget=4000, tokenizer="o200k_base").items[0]
    assert remark["content"] in opening["content"] and opening["images"] == [PICTURE] * 2


def test_options_set_the_window_and_the_room_for_the_answer():
    def budget(**options):
        return fit(
            {"model": "m", "messages": turns(200), "options": options}, "ollama", budget=6000
        ).result.budget.tokens

    assert budget() == budget(num_ctx=32_000) == budget(num_ctx="big") == 6000
    assert budget(num_ctx=4096) == budget(num_ctx=4096, num_predict=-1) == 4096 - 512 - 1
    assert budget(num_ctx=4096, num_predict=1000) == 4096 - 1024 - 1


def test_the_proxy_loads_no_model_for_a_request_that_may_unload_it():
    def loads_with(**fields):
        return OLLAMA.needs(OLLAMA.read(json.dumps(fields).encode())).loads_with

    assert loads_with(messages=[], keep_alive=0) is loads_with(keep_alive=0) is None
    assert loads_with(messages=[user("Hi")], options={"num_ctx": 0, "num_gpu": 1}) == {"num_gpu": 1}


@pytest.mark.parametrize("size", [1, 1000])
def test_a_stream_is_read_for_its_usage_and_its_error(size):
    def report(*lines):
        stream = b"".join(json.dumps(line).encode() + b"\n" for line in lines)
        reader = OLLAMA.reply_reader("application/x-ndjson")
        for at in range(0, len(stream), size):
            reader.feed(stream[at : at + size])
        return reader.finish()

    words = {"message": assistant('"error"\n'), "done": False}
    ending = {"done": True, "prompt_eval_count": 90, "prompt_eval_cached_count": 60, "eval_count": 2}
    assert (report(words, ending).usage, report(words, ending).error) == (Usage(90, 2, 60), None)
    assert report(words, {"error": "Stopped."}).error == b'{"error": "Stopped."}'


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("ollama", {"messages": [user("Hi")], "options": {}}),
        ("ollama", {"messages": [user("Hi") | {"images": [PICTURE]}]}),
        ("ollama", {"messages": step("look", "Nothing.")[:1]}),
        ("ollama", {"messages": step("look", "Nothing.")[1:]}),
        ("chat", {"messages": [user("Hi")]}),
        ("chat", {"messages": [assistant("") | {"images": [{"type": "image_url"}]}]}),
        ("chat", {"messages": [{"tool_calls": [{"type": "function", "function": {"arguments": {}}}]}]}),
    ],
)
def test_a_saved_request_is_recognised(api, body):
    assert dialect_of_body(body).name == api
