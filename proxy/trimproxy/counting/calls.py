"""Tool calls as a hosted model is shown them, in one of three layouts.

named      the tool's name and the arguments
addressed  the call goes to `functions.NAME`, and its result names the tool again
rewritten  the same, with the arguments' JSON made compact and several calls wrapped in one
"""

from collections.abc import Sequence

import msgspec

from trimproxy.content import ToolCall
from trimproxy.counting.framing import Framing

LEGACY_CALL = 7


def add_calls(calls: Sequence[ToolCall], framing: Framing, texts: list[str]) -> int:
    """Adds the text of one message's calls to `texts`, and returns the tokens around it."""
    layout = framing.call_layout
    fixed = framing.several_calls if len(calls) > 1 else 0
    if layout == "rewritten" and len(calls) > 1:
        uses = [
            f'{{"recipient_name":"functions.{call.name}","parameters":{_compact(call.arguments)}}}' for call in calls
        ]
        texts.append(f'{{"tool_uses":[{",".join(uses)}]}}')
        texts += [call.name for call in calls]
        return fixed
    for call in calls:
        texts += call.name, _compact(call.arguments) if layout == "rewritten" else call.arguments
        fixed += LEGACY_CALL if call.legacy else framing.call
        if layout != "named" and not call.legacy:
            texts.append("functions." + call.name)
    return fixed


def _compact(arguments: str) -> str:
    try:
        return msgspec.json.format(arguments, indent=-1)
    except (ValueError, RecursionError):  # a model does not always write JSON
        return arguments
