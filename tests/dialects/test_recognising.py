"""Which API a path, a client or a saved file belongs to."""

import pytest

from trimproxy.dialects import DIALECTS, dialect_of_body, dialect_of_client, dialect_of_items
from trimproxy.upstream.target import target_of

HI = {"role": "user", "content": "Hi"}


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_a_dialects_own_path(dialect):
    target = target_of(f"/v1{dialect.path}/".encode(), b"")
    assert target.dialect is dialect
    assert target.is_stateless("POST") and not target.is_stateless("GET")


def test_relayed_paths():
    counting, stored = (target_of(path, b"") for path in (b"/v1/messages/count_tokens", b"/v1/threads/t/messages"))
    assert counting.dialect is stored.dialect is None
    assert counting.is_stateless("POST") and counting.needs_model("POST")
    assert not stored.is_stateless("POST") and not stored.needs_model("POST")
    assert dialect_of_client(counting.path, []).name == "messages"
    assert dialect_of_client(stored.path, []).name == "chat"
    assert dialect_of_client("/files", [(b"anthropic-version", b"1")]).name == "messages"


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {}),
        ("chat", {"messages": [HI], "input": "Hi"}),
        ("chat", {"system": "Be brief.", "messages": [{"role": "tool"}]}),
        ("messages", {"system": "Be brief.", "messages": [HI]}),
        ("responses", {"system": "Be brief.", "input": "Hi"}),
    ],
)
def test_saved_bodies(api, body):
    assert dialect_of_body(body).name == api


def test_saved_lists():
    assert dialect_of_items([HI]).name == "chat"
    assert dialect_of_items([{"role": "user", "content": [{"type": "tool_result"}]}]).name == "messages"
    assert dialect_of_items([HI, {"type": "function_call"}]).name == "responses"
