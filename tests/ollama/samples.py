"""Messages as the `ollama` package writes them."""

import base64
import struct

_PNG_HEADER = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 640, 480)
PICTURE = base64.b64encode(_PNG_HEADER + bytes(range(256)) * 40).decode()


def step(tool, result, **arguments):
    """A call and its result, which have no ids."""
    call = {"role": "assistant", "tool_calls": [{"function": {"name": tool, "arguments": arguments}}]}
    return [call, {"role": "tool", "tool_name": tool, "content": result}]
