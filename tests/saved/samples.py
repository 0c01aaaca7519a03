"""Builders of each format's records, and one short talk in all of them."""

import json

from trimproxy import saved

TALK = [("user", "¿Hay pan?"), ("assistant", "Rye and spelt."), ("user", "Two rye."), ("assistant", "Here you are.")]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def requests_in(text):
    return [json.loads(found.as_request()[1]) for found in saved.read(text, "saved").conversations]


def messages_in(document):
    (request,) = requests_in(json.dumps([document]))
    return request["messages"]


def text(words):
    return {"type": "text", "text": words}


def record(uuid, parent, role, content, message=None, **fields):
    """One of a Claude Code session."""
    message = {"role": role, "content": content, **(message or {})}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "message": message, **fields}


def item(role, words):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": words}
    return {"type": "message", "role": role, "content": [part]}


def event(kind, payload):
    """One of a Codex rollout."""
    return {"timestamp": "2026-03-01T09:00:00Z", "type": kind, "payload": payload}


def node(role, words="", content=None, **fields):
    """A ChatGPT message."""
    return {"author": {"role": role}, "content": content or {"content_type": "text", "parts": [words]}, **fields}


def chatgpt(messages, **fields):
    mapping = {f"n{at}": {"parent": f"n{at - 1}", "message": message} for at, message in enumerate([None, *messages])}
    return {"mapping": mapping, "current_node": f"n{len(messages)}", **fields}


def open_webui(messages, **fields):
    tree = {f"m{at}": {"parentId": f"m{at - 1}" if at else None, **message} for at, message in enumerate(messages)}
    return {"chat": {"history": {"messages": tree, "currentId": f"m{len(messages) - 1}"}, **fields}}


def spoken(role, *parts, **info):
    """A message of opencode's."""
    return {"info": {"role": role, **info}, "parts": list(parts)}


def opencode(messages, **info):
    return {"info": {"id": "ses_1", **info}, "messages": messages}


def in_every_format(talk=TALK):
    senders, speakers = {"user": "human", "assistant": "assistant"}, {"user": "human", "assistant": "gpt"}
    exports = {
        "chatgpt": chatgpt([node(*said) for said in talk]),
        "claude_ai": {"chat_messages": [{"sender": senders[role], "text": words} for role, words in talk]},
        "open_webui": open_webui([{"role": role, "content": words} for role, words in talk]),
        "opencode": opencode([spoken(role, text(words)) for role, words in talk]),
        "sharegpt": {"conversations": [{"from": speakers[role], "value": words} for role, words in talk]},
    }
    session = [record(f"u{at}", f"u{at - 1}" if at else None, *said) for at, said in enumerate(talk)]
    return {name: json.dumps([export], ensure_ascii=False) for name, export in exports.items()} | {
        "claude_code": lines([{"type": "queue-operation", "operation": "enqueue"}, *session]),
        "codex": lines([event("session_meta", {"id": "s"}), *(event("response_item", item(*said)) for said in talk)]),
    }
