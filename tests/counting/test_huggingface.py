"""Costs that are kept for each message must add up to what a server gets from the whole conversation."""

import json
import os
import re
import sys

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.counting.totals import call, step, total
from tests.harness import assistant, run, system, user
from trimproxy.content import Media, Message
from trimproxy.counting.huggingface import load
from trimproxy.counting.templated import ChatTemplate
from trimproxy.refusal import SetupError

PLAIN = """
{%- if messages[0].role != 'system' %}<open>system{{ '\\n' }}You are the default.<end>{% endif %}
{%- for m in messages %}<open>{{ m.role + '\\n' + m.content }}<end>{{ '\\n' }}{% endfor %}
{%- if add_generation_prompt %}<open>assistant{{ '\\n' }}{% endif %}"""

STRICT = """
{{- bos_token }}
{%- set first = messages[0].content if messages[0].role == 'system' else none %}
{%- for m in messages[(first is not none) | int:] %}
  {%- if m.role != loop.cycle('user', 'assistant') %}{{ raise_exception('Roles must alternate') }}{% endif %}
  {%- if loop.first and first is not none %}<open>{{ first | trim }}<end>{% endif %}
  {%- if m.role == 'user' %}[ {{ m.content | trim }}]
  {%- else %}{% generation %}{{ m.content | trim + eos_token }}{% endgeneration %}{% endif %}
{%- endfor %}"""

ESCAPING = "{% for m in messages %}<open>{{ m.role }} {{ m.content | tojson }}<end>{% endfor %}"
PARTS = "{% for m in messages %}<open>{% for part in m.content %}{{ part.text }}{% endfor %}<end>{% endfor %}"

AGENT = """
{%- set asked = namespace(at=0) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set asked.at = loop.index %}{% endif %}{% endfor %}
{%- if tools %}<open>{{ strftime_now('%Y') }}{% for tool in tools %}{{ tool | tojson }}{% endfor %}<end>{% endif %}
{%- for m in messages %}
  {%- if m.role == 'tool' %}
    {%- if loop.previtem.role != 'tool' %}<open>results{% endif %}<s>{{ m.content }}<s>
    {%- if loop.last or loop.nextitem.role != 'tool' %}<end>{% endif %}
    {%- continue %}
  {%- endif %}<open>{{ m.role }}<s>
  {%- if m.reasoning_content and loop.index > asked.at %}{{ m.reasoning_content }}<s>{% endif %}
  {{- m.content.split('</think>')[-1] if m.role == 'assistant' else m.content }}
  {%- for c in m.tool_calls or [] %}<s>{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}<end>
{%- endfor %}"""

TOOL = {"type": "function", "function": {"name": "look", "description": "Finds <é>", "parameters": {"type": "object"}}}
TEXTS = st.lists(st.sampled_from([" ", "\n", "the", "x", '"', "é😀", "<end>", "{{ 7 * 7 }}"]), max_size=5).map("".join)


def whole(folder, template, messages, tools=()):
    """As a server counts."""
    messages = json.loads(json.dumps(messages))
    for message in messages:
        message["content"] = message["content"] or ""
        for sent in message.get("tool_calls", ()):
            sent["function"]["arguments"] = json.loads(sent["function"]["arguments"])
    prompt = ChatTemplate(template, template, {"bos_token": "<s>", "eos_token": "<end>"}).render(messages, tools)
    return len(tokenizers.Tokenizer.from_file(folder / "tokenizer.json").compile().encode(prompt, truncation=None))


def counted(folder, messages, **fields):
    return total({"model": "m", "messages": messages, **fields}, tokenizer=f"hf:{folder}")


def test_a_count_that_can_be_checked_by_hand(model_folder):
    # <open> s y s t e m \n a <end> \n, <open> u s e r \n the <end> \n, <open> a s s i s t a n t \n
    assert counted(model_folder(PLAIN), [system("a"), user("the")]) == 11 + 9 + 11


@pytest.mark.parametrize("template", [PLAIN, STRICT, ESCAPING, PARTS], ids=["plain", "strict", "escaping", "parts"])
def test_costs_add_up_to_the_whole(model_folder, template):
    folder = model_folder(template)

    @settings(max_examples=15)
    @given(st.lists(TEXTS, max_size=1), st.lists(st.tuples(TEXTS, TEXTS), max_size=3), TEXTS)
    def check(instructions, exchanges, question):
        history = [message for asked, said in exchanges for message in (user(asked), assistant(said))]
        messages = [*map(system, instructions), *history, user(question)]
        assert counted(folder, messages) == whole(folder, template, messages)

    check()


def test_tools_calls_and_reasoning_add_up_to_the_whole(model_folder):
    folder = model_folder(AGENT)
    thought = {"reasoning_content": "I should look the thing up."}
    messages = [
        system("Help."),
        user("Where?"),
        *step(call(arguments='{"q":"é"}'), call(id="b"), call(id="c"), content="Looking.", **thought),
        assistant("<think>Long musing.</think>Here."),
        user("And then?"),
        *step(call(), result="the end", **thought),
    ]
    for end in (2, 6, 8, 10):
        assert counted(folder, messages[:end], tools=[TOOL]) == whole(folder, AGENT, messages[:end], [TOOL])


def test_every_apis_tools_reach_the_template_alike(model_folder):
    folder, function = model_folder(AGENT), TOOL["function"]
    expected = whole(folder, AGENT, [user("Hi")], [TOOL])
    claude = {"name": "look", "description": function["description"], "input_schema": function["parameters"]}
    assert total({"messages": [user("Hi")], "tools": [claude]}, "messages", f"hf:{folder}") == expected
    assert total({"input": "Hi", "tools": [{"type": "function", **function}]}, "responses", f"hf:{folder}") == expected


@pytest.mark.parametrize("template", [STRICT, PLAIN.replace("in messages %}", "in messages if m.role != 'tool' %}")])
def test_results_that_the_template_cannot_show_still_count(model_folder, template):
    assert counted(model_folder(template), [user("Hi"), *step(call(), result="b" * 500)]) > 500


def test_calls_that_the_template_refuses_still_count(model_folder):
    assert counted(model_folder(STRICT), [user("Hi"), *step(call(arguments="not JSON " * 50))]) > 400


def test_odd_content(model_folder):
    counter = load(str(model_folder(PLAIN)))
    assert counter.text("a\ud83db") == 3
    assert counter.text("a" * 1_000_000) == 1_000_000
    bare, seen = counter.messages([Message("user", ["a"]), Message("user", ["a"], media=[Media("image")])])
    assert seen.tokens - bare.tokens == 765


@pytest.mark.parametrize(
    ("inline", "files"),
    [
        (ESCAPING, {"chat_template.jinja": b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").encode()}),
        ([{"name": "rag", "template": ESCAPING}, {"name": "default", "template": PLAIN}], {}),
        (None, {"chat_template.json": {"chat_template": PLAIN}}),
    ],
)
def test_where_templates_are_kept(model_folder, inline, files):
    folder = model_folder(inline, files)
    assert counted(folder, [user("Hi")]) == whole(folder, PLAIN, [user("Hi")])


def test_a_template_of_its_own_for_tools(model_folder):
    folder = model_folder(
        AGENT.replace("if tools", "if false"), {"additional_chat_templates/tool_use.jinja": AGENT.encode()}
    )
    assert counted(folder, [user("Hi")], tools=[TOOL]) == whole(folder, AGENT, [user("Hi")], [TOOL])


def test_a_model_with_no_template_gets_a_margin(model_folder):
    counter = load(str(model_folder()))
    assert (counter.text("the the"), counter.margin) == (2, 1.15)


@pytest.mark.parametrize(
    ("template", "files", "cause"),
    [
        (PLAIN, {"tokenizer.json": None}, "has no tokenizer.json"),
        (PLAIN, {"tokenizer.json": b"version https://git-lfs"}, "is not a tokenizer"),
        (PLAIN, {"tokenizer.json": b"\xff\xfe"}, "cannot be read as UTF-8"),
        (PLAIN, {"tokenizer_config.json": b"[]"}, "is not a JSON object"),
        (7, {}, "must be text or a list"),
        ("{% for %}", {}, "template fails"),
        ("nothing", {}, "leaves out what the user says"),
        (PLAIN + "{{ ''.__class__.__mro__ }}", {}, "template fails"),
        (PLAIN + "{{ messages.append(1) }}", {}, "template fails"),
        (PLAIN + "{% include 'tokenizer.json' %}", {}, "template fails"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_what_cannot_be_loaded_says_why(model_folder, template, files, cause):
    folder = model_folder(template, files)
    with pytest.raises(SetupError, match=f"hf:{re.escape(str(folder))} .*{cause}"):
        load(str(folder))


@pytest.mark.parametrize("name", ["", "./missing", "/missing/folder", "~nobody-at-all/model", "a/b/c"])
def test_a_missing_folder_is_not_sought_on_the_hub(name):
    with pytest.raises(SetupError, match="no such folder"):
        load(name)


def test_the_missing_extra_is_named(model_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(SetupError, match=r"pip install 'trimproxy\[hf\]'"):
        load(str(model_folder(PLAIN)))


def test_a_repository_that_the_hub_lacks_stops_the_start(tmp_path, upstream):
    (tmp_path / "policies.yaml").write_text("defaults: {upstream: stub, tokenizer: 'hf:no/model'}")
    upstream.LOOK_UPS = re.compile(".*")
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{upstream.port}", "HF_HOME": os.fspath(tmp_path), "NO_PROXY": "*"}
    ended = run(tmp_path, "serve", "--port", 0, env=hub)
    assert ended.returncode != 0
    assert "hf:no/model cannot be loaded" in ended.stderr
    assert "Traceback" not in ended.stderr
