"""Each API's rules of order, stated again here so that the proxy's own reading of them is not the judge."""

from itertools import pairwise


def blocks(item):
    return item["content"] if isinstance(item.get("content"), list) else []


def calls_of(item):
    if item.get("type") == "function_call":
        return [item["call_id"]]
    return [call.get("id") or call["function"]["name"] for call in item.get("tool_calls", [])] + [
        block["id"] for block in blocks(item) if block["type"] == "tool_use"
    ]


def results_of(item):
    if item.get("type") == "function_call_output":
        return [item["call_id"]]
    if item.get("role") == "tool":
        return [item.get("tool_call_id") or item["tool_name"]]
    return [block["tool_use_id"] for block in blocks(item) if block["type"] == "tool_result"]


def speakers(items):
    """As a strict template sees them: with tool traffic left out."""
    return [
        item["role"]
        for item in items
        if item.get("role") in ("user", "assistant") and not calls_of(item) and not results_of(item)
    ]


def faults(api, items):
    found, open_calls = set(), []
    for item in items:
        if results := results_of(item):
            if results != open_calls[: len(results)]:
                found.add("a result without its call")
            open_calls = open_calls[len(results) :]
        elif open_calls and item.get("type") != "function_call":
            found.add("a call without its result")
        open_calls += calls_of(item)
        kinds = [block["type"] == "tool_result" for block in blocks(item)]
        if kinds != sorted(kinds, reverse=True):
            found.add("results that are not first")
        if item.get("content") in ("", []):
            found.add("empty content")
    if open_calls:
        found.add("a call without its result")

    talk = [item for item in items if item.get("role") != "system"]
    if not talk or talk[0].get("role") != "user" or results_of(talk[0]):
        found.add("no user message opens")
    if api in ("chat", "ollama") and any(a == b for a, b in pairwise(speakers(items))):
        found.add("roles do not alternate")
    if api == "messages":
        roles = "".join(item["role"][0] for item in items)
        if roles.startswith("s") or "as" in roles or "su" in roles:
            found.add("a misplaced system message")
    if api == "responses":
        ids = [item.get("id", "") for item in items]
        if any(id.startswith("fc_") and id.replace("fc_", "rs_") not in ids for id in ids):
            found.add("a call without its reasoning")
    return found
