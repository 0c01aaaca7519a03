import pytest

from tests.counting.totals import call, step, total
from tests.harness import assistant, system, user
from trimproxy.content import Format, Tool
from trimproxy.counting.counters import counter_for
from trimproxy.counting.families import framing_for
from trimproxy.counting.typescript import declaration, response_format

HI = [user("Hi")]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def chat(messages, model="gpt-4o", **fields):
    return total({"model": model, "messages": messages, **fields})


def claude(messages, model="claude-sonnet-4-5", **fields):
    return total({"model": model, "messages": messages, **fields}, "messages")


def responses(items, model="gpt-5", **fields):
    return total({"model": model, "input": items, **fields}, "responses")


def test_plain_messages():
    messages = [system("Be brief"), user("Hi"), assistant("Hello"), user("Bye")]
    assert chat(messages) == responses(messages, "gpt-4o") == 3 + 4 * 4 + 5
    assert chat(messages, "gpt-5") == responses(messages[1:], instructions="Be brief") == 2 + 4 * 4 + 5 + 2
    assert chat([{**HI[0], "name": "Ada"}]) == chat(HI) + 2
    assert claude(HI, system="Be brief") == 4 + 2 + 3 + 1
    assert responses("Hi") == responses(HI)


def test_chars4_counts_characters_and_messages_alone():
    body = {"messages": [user("12345"), *step(call("look", "{}"))], "functions": [{"name": "look"}]}
    assert total(body, tokenizer="chars4") == (2 + 4) + (2 + 4) + (1 + 4)


def test_a_call_and_its_result():
    assert chat([*HI, *step(call("get_weather", '{"city":"Oslo"}'))]) - chat(HI) == 13 + 2 * 2 + 6 + 1
    legacy = [
        {"role": "assistant", "function_call": {"name": "look", "arguments": "{}"}},
        {"role": "function", "name": "look", "content": "ok"},
    ]
    assert chat(HI + legacy) - chat(HI) == (7 + 1 + 1) + (3 + 1 + 1)


@pytest.mark.parametrize(("model", "is_rewritten"), [("gpt-4o", True), ("gpt-5", False), ("qwen3", False)])
def test_spaces_in_arguments(model, is_rewritten):
    tight, loose = (chat([*HI, *step(call(arguments=text))], model) for text in ('{"a":1}', '{"a": 1}'))
    assert (tight == loose) == is_rewritten


def test_arguments_that_are_not_json_count_in_full():
    assert chat([*HI, *step(call(arguments="word " * 1000), call(arguments="[" * 5000))]) > 2000


def test_ids_and_cache_markers_are_free_and_unknown_fields_are_not():
    marked = user([{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}])
    assert claude([marked]) == claude(HI)
    assert chat([*HI, *step(call(id="call_" + "x1" * 30))]) == chat([*HI, *step(call())])
    assert chat([{**HI[0], "novel": {"notes": ["word " * 100]}}]) > chat(HI) + 100


@pytest.mark.parametrize(
    ("model", "free", "forced"),
    [
        ("claude-3-opus-20240229", 530, 281),
        ("anthropic.claude-3-sonnet-20240229-v1:0", 159, 235),
        ("claude-3-5-haiku-latest", 264, 340),
        ("claude-3-5-sonnet@20240620", 294, 261),
        ("claude-3-7-sonnet-latest", 346, 313),
        ("claude-sonnet-4-20250514", 313, 315),
        ("claude-haiku-4-5", 496, 588),
        ("anthropic/claude-4.5-sonnet", 496, 588),
        ("Claude-Opus-4.7", 675, 804),
        ("claude-opus-4-8", 290, 410),
        ("claude-sonnet-5", 354, 474),
        ("claude-opus-5-5", 286, 406),
    ],
)
def test_claudes_published_tool_prompts(model, free, forced):
    tools = [{"name": "look", "input_schema": {}}]
    with_tools = claude(HI, model, tools=tools)
    assert 10 < with_tools - claude(HI, model) - free < 30
    assert claude(HI, model, tools=tools, tool_choice={"type": "any"}) - with_tools == forced - free


def test_claudes_own_tools():
    assert claude(HI, tools=[{"type": "bash_20250124", "name": "bash"}]) - claude(HI) == 496 + 245


def test_a_deferred_tool_costs_nothing_until_it_is_loaded():
    def cost(description, content):
        tools = [{"name": "look", "description": description, "input_schema": CITY, "defer_loading": True}]
        return claude([user([{"type": "tool_result", "tool_use_id": "a", "content": content}])], tools=tools)

    loads = [{"type": "tool_reference", "tool_name": "look"}]
    assert cost("word " * 100, []) == cost("", [])
    assert cost("word " * 100, loads) > cost("", loads) + 100


@pytest.mark.parametrize(("model", "is_kept"), [("claude-haiku-4-5", False), ("claude-opus-4-5", True)])
def test_thinking_of_earlier_turns(model, is_kept):
    def cost(words, later):
        blocks = [{"type": "thinking", "thinking": "hmm " * words, "signature": "s"}, {"type": "text", "text": "So."}]
        return claude([*HI, assistant(blocks), *later], model)

    assert cost(500, []) > cost(1, []) + 500
    assert (cost(500, HI) > cost(1, HI)) == is_kept


def test_encrypted_and_stored_reasoning_get_an_allowance():
    sealed = {"type": "reasoning", "summary": [], "encrypted_content": "Zq9" * 3300}
    assert responses([*HI, sealed]) - responses(HI) == 1350
    assert responses([*HI, sealed, *HI]) == responses(HI + HI) == responses([*HI, sealed, *HI], "gpt-5.6") - 1350
    assert responses([*HI, {"type": "reasoning", "id": "rs_1", "summary": []}]) - responses(HI) == 240
    assert responses([*HI, {"type": "item_reference", "id": "msg_1"}]) - responses(HI) >= 240


@pytest.mark.parametrize(
    ("model", "encoding", "margin"),
    [
        ("gpt-35-turbo", "cl100k_base", 1),
        ("gpt-4-1106-preview", "cl100k_base", 1),
        ("ft:gpt-4.1-2025-04-14:acme::1", "o200k_base", 1),
        ("openai/o3-mini", "o200k_base", 1),
        ("gpt-6-luna", "o200k_base", 1.15),
        ("olmo3", "o200k_base", 1.15),
        ("", "o200k_base", 1.15),
        ("claude-opus-9", "cl100k_base", 1.15),
    ],
)
def test_families_by_name(model, encoding, margin):
    framing = framing_for(model, "chat")
    assert (framing.encoding, framing.margin) == (encoding, margin)


def test_names_that_callers_make_up_share_one_counter():
    assert counter_for("one", None, "chat") is counter_for("another", None, "chat")


def test_a_tool_is_shown_as_typescript():
    properties = {
        "city": {"type": "string", "description": " Its name.\n\nIn English. "},
        "unit": {"enum": ["C", "F"], "default": "C"},
        "days": {"type": "array", "items": {"type": ["integer", "null"]}},
        "near": {"$ref": "#/$defs/place"},
    }
    schema = {"properties": properties, "required": ["city"], "$defs": {"place": CITY}}
    assert declaration(Tool("weather", "Looks it up.", schema)).splitlines() == [
        "// Looks it up.",
        "type weather = (_: {",
        "// Its name.",
        "// In English.",
        "city: string,",
        'unit?: "C" | "F", // default: "C"',
        "days?: number | null[],",
        "near?: { city: string },",
        "}) => any;",
        "",
    ]


def test_a_schema_that_refers_to_itself_ends():
    schema = {"properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}}
    assert declaration(Tool("tree", "", schema)).count("left") == 2


def test_an_answers_schema_loses_its_constraints_but_no_property():
    schema = {"properties": {"format": {"type": "string", "format": "date"}}, "required": ["format"]}
    assert response_format(Format(schema, "day")).endswith('## day\n\n{"properties":{"format":{"type":"string"}}}')


def earlier_reasoning(model, **fields):
    """Returns what 500 words of reasoning in an earlier turn add to the count."""
    thought = assistant("Yes.") | {"reasoning_content": " ".join(["hm"] * 500)}
    return chat([*HI, thought, *HI], model, **fields) - chat([*HI, assistant("Yes."), *HI], model, **fields)


@pytest.mark.parametrize(
    "model", ["qwen3:8b", "Qwen/Qwen3-8B", "qwen3.5-9b", "Qwen3.6-27B", "gemma4:e4b", "gpt-oss-20b"]
)
def test_reasoning_that_an_open_models_template_discards_counts_only_in_its_own_turn(model):
    assert earlier_reasoning(model) == 0
    assert chat([*HI, *step(call(), reasoning_content="hm " * 500)], model) > 500


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("Qwen/Qwen3.8-27B", {}),
        ("glm-5.3", {}),
        ("qwen3.6-27b", {"chat_template_kwargs": {"preserve_thinking": True}}),
        ("qwen3.6-plus", {"preserve_thinking": True}),
    ],
)
def test_reasoning_that_an_open_models_template_keeps_always_counts(model, fields):
    assert earlier_reasoning(model, **fields) == 500


@pytest.mark.parametrize(
    ("api", "size", "tokens"),
    [("chat", (4032, 3008), 126 * 94), ("chat", (9000, 9000), 16_384), ("ollama", (4000, 4000), 4096)],
)
def test_qwen_takes_a_token_for_each_32_pixels_square(api, size, tokens):
    assert framing_for("Qwen/Qwen3-VL-8B-Instruct", api).images.tokens(*size, "") == tokens + 2
