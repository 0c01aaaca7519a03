"""Reading and editing JSON as bytes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conversations import Round, Said, request
from tests.fitting import fit
from tests.harness import turns, user
from trimproxy.dialects import CHAT, raw
from trimproxy.dialects.layout import hashes_of
from trimproxy.dialects.responses import RESPONSES
from trimproxy.refusal import Refusal

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.sampled_from('a"\\{}[],: \n\ud83d😀é'), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", 'b"', "}"]), inner),
    max_leaves=6,
)
objects = st.dictionaries(st.sampled_from(["a", "b", '"', "\\"]), values)


@given(objects, objects, st.sampled_from([None, 0, 2]))
def test_members_are_replaced_or_added(original, changes, indent):
    encoded = {name: json.dumps(value).encode() for name, value in changes.items()}
    assert json.loads(raw.with_members(json.dumps(original, indent=indent).encode(), encoded)) == original | changes


@pytest.mark.parametrize("indent", [None, 1])
def test_a_growing_and_edited_body_reads_as_a_new_one_would(indent):
    chat = turns(200, words=60)
    for end in [*range(60, len(chat), 7), 100, 61]:
        messages = [*chat[: end - 2], {**chat[end - 2], "cache_control": {}}, chat[end - 1]]
        body = {"tools": [], "messages": messages, "model": f"m{end}"}
        request = CHAT.read(json.dumps(body, indent=indent).encode())
        assert [request.item(at) for at in range(len(request))] == messages
        assert request.model == body["model"]


def test_a_body_that_changes_after_its_last_mark_is_read_again_there():
    chat = turns(60, words=20)
    for end in range(8, len(chat)):
        for last in chat[end - 1], {**chat[end - 1], "content": chat[end - 1]["content"].swapcase()}:
            messages = [*chat[: end - 1], last]
            request = CHAT.read(json.dumps({"model": "m", "messages": messages}).encode())
            assert request.hashes == hashes_of([json.dumps(message).encode() for message in messages])
            assert json.loads(request.raw_array(range(end))) == messages


@given(st.lists(st.tuples(values, st.sampled_from([",", ", ", " ,\n    ", "," + " " * 99])), max_size=6))
def test_elements_are_found_however_they_are_spaced(spaced):
    elements = [json.dumps(value) for value, _ in spaced]
    text = "".join(element + comma for element, (_, comma) in zip(elements, spaced, strict=True)).rstrip(", \n")
    assert raw.elements(f"[ {text} ]".encode()) == [element.encode() for element in elements]


@given(st.lists(st.integers(0, 5), max_size=8))
def test_items_are_decoded_in_any_order(places):
    items = [{"role": "system", "content": "Be brief."}, *turns(3)[:5]]
    request = RESPONSES.read(json.dumps({"instructions": "Be brief.", "input": items[1:]}).encode())
    assert json.loads(request.raw_array(places)) == [items[at] for at in places]


@pytest.mark.parametrize("model", ["m", "a-much-longer-name"])
@pytest.mark.parametrize("order", ["model input user", "user input model", "input", "model user", "model"])
@pytest.mark.parametrize("items", [turns(40, words=30), [], "Hi"], ids=["a list", "empty", "a string"])
def test_a_request_with_another_model_reads_as_a_new_one_would(model, order, items):
    fields = {"model": "alias", "input": items, "user": "ada"}
    body = {name: fields[name] for name in order.split()}
    renamed = RESPONSES.read(json.dumps(body).encode()).with_model(model)
    new = RESPONSES.read(renamed.body)
    assert json.loads(renamed.body) == body | {"model": model}
    assert (renamed.model, renamed.user(), renamed.hashes) == (model, new.user(), new.hashes)
    assert renamed.raw_items(0, len(renamed)) == new.raw_items(0, len(new))


def long_list(comma=", ", spoken="Hello"):
    return f"[ {comma.join(json.dumps(message) for message in [user(spoken), *turns(100, words=60)])} ]"


@pytest.mark.parametrize(
    "members",
    [
        f'"messages" : {long_list()}',
        f'"messages": {long_list(",")}',
        f'"messages": {long_list().replace("}, {", "},{", 1).replace("}, {", "} , {", 1)}',
        f'"messages": {long_list(spoken=chr(0xD83D))}',
        f'"messages": [{json.dumps(user("word " * 9000))}]',
        f'"metadata": {{"messages": {long_list()}}}, "messages": {long_list()}',
        f'"x\\"messages": {long_list()}, "messages": {long_list()}',
        f'"m\\u0065ssages": {long_list()}, "metadata": {{"messages": {long_list()}}}',
    ],
    ids=["spaced", "compact", "uneven", "half an emoji", "one message", "nested twin", "longer key", "escaped key"],
)
def test_a_long_body_is_cut_where_its_own_list_lies(members, request):
    body = f'{{"user": "{request.node.name}", {members}, "model": "m"}}'
    sent, fitted = json.loads(body), fit(body.encode(), budget=300)
    assert list(map(json.loads, fitted.prompt.request.raw_items(0, len(fitted.prompt.request)))) == sent["messages"]
    assert fitted.items[-1] == sent["messages"][-1]
    assert fitted.json | {"messages": None} == sent | {"messages": None}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not a valid JSON"),
        (b"[]", "not a valid JSON"),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', "not a valid JSON"),
        (b'{"messages": [1]}', "must be a JSON object"),
        (b'{"model": 4, "messages": []}', "`model` must be a string"),
        (b'{"model": "a", "messages": [], "model": "b"}', "same key twice"),
        (b'{"messages": %b}' % (b"[" * 100_000 + b"]" * 100_000), "nested too deeply"),
        (f'{{"messages": {long_list()}, "messages": {long_list()}}}'.encode(), "same key twice"),
        (f'{{"messages": {long_list()}, "model": }}'.encode(), "not a valid JSON"),
    ],
    ids=range(9),
)
def test_a_bad_body_is_refused_with_its_cause(body, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        fit(body)
    assert refused.value.status == 400


def test_a_bad_field_that_only_recall_reads_is_refused_too():
    body = b'{"model": "m", "cache_control": "\xff", "messages": %b}' % json.dumps(turns(40)[1:]).encode()
    with pytest.raises(Refusal, match="not a valid JSON"):
        fit(body, "messages", budget=300, recall=True)


def test_half_an_emoji_survives_a_merge():
    events = [Said("user", "first \ud83d"), Round(("log",), remark="Go on."), *[Round(("x" * 200,))] * 9]
    assert fit(request("chat", events), budget=120).items[0]["content"] == "first \ud83d\n\nGo on."
