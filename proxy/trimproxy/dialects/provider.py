"""What the provider's side of all three APIs has in common, and the routes beside them."""

import re
from collections.abc import Iterable, Sequence

from trimproxy.dialects.protocols import Tool
from trimproxy.json_values import Json, as_object, as_string
from trimproxy.refusal import Refusal

CREATED = 1_767_225_600  # every reply has this time, so that equal requests get equal bytes
MODELS_PATH = "/models"
COUNT_SUFFIX = "/count_tokens"
DELTA = re.compile(r"\s*\S{1,24}|\s+")


def deltas(text: str) -> list[str]:
    """The pieces in which a text is streamed."""
    return DELTA.findall(text)


def output_cap(body: Json, *names: str) -> int | None:
    """The first of these fields that is set."""
    for name in names:
        if (cap := body.get(name)) is not None:
            if type(cap) is not int or cap < 1:
                raise Refusal(400, f"Invalid '{name}': expected an integer of at least 1.")
            return cap
    return None


def forced_tool(definitions: Iterable[Json], schema_key: str, name: object) -> Tool:
    """The tool of that name, or with no name the first."""
    for definition in definitions:
        if as_string(definition.get("name")) and name in (None, definition["name"]):
            return Tool(definition["name"], as_object(definition.get(schema_key)))
    raise Refusal(400, "Invalid value for 'tool_choice': it asks for a function that is not in 'tools'.")


def objects(body: Json, name: str) -> list[Json]:
    items = body.get(name)
    if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
        raise Refusal(400, f"Invalid '{name}': expected an array of at least one object.")
    return items


def token_count(tokens: int) -> Json:
    return {"input_tokens": tokens}


def model_list(names: Sequence[str], window: int) -> Json:
    """One list that both OpenAI's and Anthropic's SDKs read, with the window where vLLM puts it."""
    openai = {"object": "model", "created": CREATED, "owned_by": "trimproxy", "max_model_len": window}
    anthropic = {"type": "model", "created_at": "2026-01-01T00:00:00Z"}
    models = [{"id": name, "display_name": name, **openai, **anthropic} for name in names]
    return {"object": "list", "data": models, "has_more": False, "first_id": names[0], "last_id": names[-1]}
