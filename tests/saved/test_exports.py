import html
import json

import pytest

from tests.harness import assistant, system, user
from tests.saved.samples import chatgpt, messages_in, node, open_webui, requests_in, text
from trimproxy import saved
from trimproxy.stub import Stub


def outline(document):
    """Each message as its role, its content and its calls, once the stub has accepted them as a valid request."""
    messages = messages_in(document)
    answer = Stub().answer("POST", "/v1/chat/completions", json.dumps({"model": "m", "messages": messages}).encode())
    assert answer.status == 200
    return [
        (message["role"], message.get("content"), *(tuple(call["function"].values()) for call in calls))
        for message in messages
        for calls in [message.get("tool_calls", [])]
    ]


WEIGHED = [
    ("user", "Weigh it."),
    ("assistant", None, ("scale", '{"loaf":1}')),
    ("tool", "800 g"),
    ("assistant", "It is 800 g."),
]


def test_chatgpt_follows_the_current_node_or_else_the_last_leaf():
    export = chatgpt([node("user", "Hi"), node("assistant", "Kept.")])
    export["mapping"]["retry"] = {"parent": "n1", "message": node("assistant", "Retried.")}
    assert messages_in(export) == [user("Hi"), assistant("Kept.")]
    assert messages_in(export | {"current_node": None}) == [user("Hi"), assistant("Retried.")]


def test_a_loop_in_a_tree_ends():
    export = chatgpt([node("user", "Hi")])
    export["mapping"]["n0"]["parent"] = "n1"
    assert messages_in(export) == [user("Hi")]


def test_chatgpt_has_what_the_model_saw_whether_or_not_it_was_shown():
    hidden = {"is_visually_hidden_from_conversation": True}
    nodes = [
        node("system", metadata=hidden),
        node("user", content={"content_type": "user_editable_context", "user_instructions": "Be brief."}, weight=0),
        node("user", "Weigh it."),
        node("assistant", content={"content_type": "thoughts", "thoughts": [{"content": "Hm."}]}),
        node("assistant", "Withdrawn.", weight=0),
        node("assistant", content={"content_type": "code", "text": '{"loaf":1}'}, recipient="scale"),
        node("tool", content={"content_type": "execution_output", "text": "800 g"}, metadata=hidden),
        node("tool"),
        node("assistant", "It is 800 g.", recipient="all", metadata={"model_slug": "gpt-5.5"}),
    ]
    export = chatgpt(nodes, default_model_slug="auto")
    assert outline(export) == [("system", "Be brief."), *WEIGHED]
    assert requests_in(json.dumps(export))[0]["model"] == "gpt-5.5"


def test_a_call_or_a_result_that_stands_alone_gets_its_other_half():
    nodes = [node("user", "Hi"), node("tool", "A file."), node("assistant", "Likes rye.", recipient="bio")]
    assert [message[0] for message in outline(chatgpt(nodes))] == ["user", "assistant", "tool", "assistant", "tool"]


def test_pictures_and_speech_count():
    parts = [{"content_type": "image_asset_pointer"}, {"content_type": "audio_transcription", "text": "Look."}]
    exports = [
        chatgpt([node("user", content={"content_type": "multimodal_text", "parts": parts})]),
        {"chat_messages": [{"sender": "human", "text": "Look.", "files": [{"file_name": "Loaf.PNG"}]}]},
        open_webui([user("Look.") | {"files": [{"type": "image", "url": "/api/v1/files/1"}]}]),
    ]
    for export in exports:
        words, picture = messages_in(export)[0]["content"]
        assert words == text("Look.") and picture["type"] == "image_url"


def test_claude_ai_has_its_steps_attachments_and_live_branch():
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "tool_use", "name": "scale", "input": {"loaf": 1}},
        {"type": "tool_result", "name": "scale", "content": [text("800 g")]},
        text("It is 800 g."),
    ]
    question = {"sender": "human", "text": "Weigh it.", "attachments": [{"extracted_content": "Recipe"}]}
    messages = [
        {"uuid": "q", "parent_message_uuid": "root", **question},
        {"uuid": "old", "parent_message_uuid": "q", "sender": "assistant", "text": "No."},
        {"uuid": "new", "parent_message_uuid": "q", "sender": "assistant", "text": "Repeated.", "content": blocks},
    ]
    assert outline({"chat_messages": messages}) == [("user", "Recipe\n\nWeigh it."), *WEIGHED[1:]]
    assert outline({"chat_messages": messages, "current_leaf_message_uuid": "old"})[1:] == [("assistant", "No.")]


def folded_answer():
    arguments, result = (html.escape(json.dumps(value)) for value in ('{"loaf":1}', "800 g"))
    return assistant(
        '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> Hm.\n</details>\n'
        f'<details type="tool_calls" name="scale" arguments="{arguments}" result="{result}">\n</details>\nIt is 800 g.'
    )


def answer_as_items():
    output = [
        {"type": "reasoning", "content": [text("Hm.")]},
        {"type": "function_call", "name": "scale", "arguments": '{"loaf":1}'},
        {"type": "function_call_output", "output": [text("800 g")]},
        {"type": "message", "content": [text("It is 800 g.")]},
    ]
    return assistant("Repeated.") | {"output": output}


@pytest.mark.parametrize("answer", [folded_answer(), answer_as_items()], ids=["html", "items"])
def test_open_webui_has_its_steps_system_prompt_and_live_branch(answer):
    export = open_webui([user("Weigh it."), answer], params={"system": "Be brief."})
    export["chat"]["history"]["messages"]["retry"] = assistant("No.") | {"parentId": "m0"}
    export["chat"]["messages"] = [user("A stale copy.")]
    assert outline(export) == outline(export["chat"]) == [("system", "Be brief."), *WEIGHED]


def test_sharegpt_has_its_calls_tools_and_system_prompt():
    call = json.dumps({"name": "scale", "arguments": {"loaf": 1}})
    said = {"human": "Weigh it.", "function_call": call, "observation": "800 g", "gpt": "It is 800 g."}
    conversation = [{"from": speaker, "value": value} for speaker, value in said.items()]
    export = {"conversations": conversation, "system": "Be brief.", "tools": '[{"name": "scale"}]'}
    assert outline(export) == [("system", "Be brief."), *WEIGHED]
    assert requests_in(json.dumps(export))[0]["tools"] == [{"type": "function", "function": {"name": "scale"}}]
    assert messages_in({"conversation": [system("Be brief."), user("Hi")]}) == [system("Be brief."), user("Hi")]


def test_empty_and_damaged_entries_of_an_export_are_left_out_with_their_causes():
    export = [{"title": "Damaged"}, chatgpt([node("user", "Hi")]), chatgpt([node("system")]), chatgpt([node("")])]
    contents = saved.read(json.dumps(export), "saved")
    assert [conversation.where for conversation in contents.conversations] == ["saved, item 2"]
    assert [cause[:13] for cause in contents.left_out] == ["saved, item 1", "saved, item 3", "saved, item 4"]
