"""Less usual fields and items of each API, for the body fuzzer to mix into plain conversations."""

from typing import Any

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
PNG_URL = f"data:image/png;base64,{PNG}"
PDF_URL = "data:application/pdf;base64,JVBERi0xLjQKL1R5cGUgL1BhZ2UK"
LONG = "A line of output.\n" * 200
MARK = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {
    "type": "object",
    "description": "A place",
    "properties": {
        "unit": {"type": ["string", "null"], "enum": ["m", "ft"], "default": "m"},
        "points": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/point"}, {"type": "number"}]}},
    },
    "required": ["unit"],
    "$defs": {"point": {"type": "object", "properties": {"x": {"type": "integer"}}}},
}
FUNCTION = {"name": "locate", "description": "Finds it", "parameters": SCHEMA}

FIELDS: dict[str, dict[str, Any]] = {
    "chat": {
        "tools": [{"type": "function", "function": FUNCTION}, {"type": "custom", "custom": {"name": "patch"}}],
        "functions": [FUNCTION],
        "tool_choice": {"type": "function", "function": {"name": "locate"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "place", "schema": SCHEMA}},
        "max_completion_tokens": 200,
        "user": "ada",
    },
    "messages": {
        "system": [{"type": "text", "text": "Be brief.", **MARK}],
        "tools": [{"name": "locate", "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "metadata": {"user_id": "ada"},
        **MARK,
    },
    "responses": {
        "tools": [{"type": "function", **FUNCTION}, {"type": "namespace", "name": "files", "tools": [FUNCTION]}],
        "text": {"format": {"type": "json_object"}},
        "reasoning": {"effort": "low"},
        "max_output_tokens": 200,
        "safety_identifier": "ada",
    },
    "ollama": {
        "tools": [{"type": "function", "function": FUNCTION}],
        "options": {"num_ctx": 2048, "num_predict": 200},
        "format": SCHEMA,
    },
}

_IMAGE_BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
_TEXT_BLOCK = {"type": "text", "text": LONG}
_CALL = {"id": "c", "type": "function", "function": {"name": "locate", "arguments": "{}"}}
_USE = {"type": "tool_use", "id": "c", "name": "locate", "input": {"unit": "m"}}
_RESULT = {"type": "tool_result", "tool_use_id": "c", "content": [_TEXT_BLOCK, _IMAGE_BLOCK], **MARK}

RUNS: dict[str, list[list[Any]]] = {  # of items that belong together
    "chat": [
        [{"role": "developer", "content": [{"type": "text", "text": "PIN this"}]}],
        [{"role": "user", "name": "ada", "content": [{"type": "image_url", "image_url": {"url": PNG_URL}}]}],
        [{"role": "user", "content": [{"type": "file", "file": {"file_data": PDF_URL}}, _TEXT_BLOCK]}],
        [{"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}]}],
        [
            {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [_CALL, _CALL]},
            {"role": "tool", "tool_call_id": "c", "content": [_TEXT_BLOCK]},
            {"role": "tool", "tool_call_id": "c", "content": f"PIN {LONG}"},
        ],
        [
            {"role": "assistant", "function_call": _CALL["function"]},
            {"role": "function", "name": "locate", "content": LONG},
        ],
    ],
    "messages": [
        [{"role": "system", "content": "PIN this"}],
        [{"role": "user", "content": [_IMAGE_BLOCK, {"type": "document", "source": {"type": "text", "data": LONG}}]}],
        [
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, _USE]},
            {"role": "user", "content": [_RESULT, {"type": "text", "text": "PIN and go on"}]},
        ],
        [
            {"role": "assistant", "content": [{**_USE, "type": "server_tool_use"}]},
            {"role": "assistant", "content": [{**_RESULT, "type": "web_search_tool_result"}]},
        ],
        [{"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}],
    ],
    "responses": [
        [{"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "PIN this"}]}],
        [{"role": "user", "content": [{"type": "input_image", "image_url": PNG_URL, "detail": "high"}]}],
        [
            {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "function_call", "id": "f", "call_id": "c", "name": "locate", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": LONG}]},
        ],
        [
            {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": LONG, "stderr": ""}]},
        ],
        [{"type": "item_reference", "id": "i"}, {"type": "additional_tools", "tools": [FUNCTION]}],
    ],
    "ollama": [
        [{"role": "user", "content": "PIN this", "images": [PNG, PNG]}],
        [
            {"role": "assistant", "thinking": LONG, "tool_calls": [{"function": {"name": "locate", "arguments": {}}}]},
            {"role": "tool", "tool_name": "locate", "content": LONG, "images": [PNG]},
        ],
    ],
}
