"""Reads a JSON file that a user saved."""

import json
from typing import BinaryIO

from trimproxy.refusal import SetupError


def read_saved(file: BinaryIO, megabytes: int) -> bytes:
    """As UTF-8 with no byte order mark, from any encoding that JSON may have."""
    data = file.read((megabytes << 20) + 1)
    if len(data) > megabytes << 20:
        raise SetupError(f"{file.name} is over {megabytes} MiB. Shorten it, or raise `max_body_mb`.")
    try:
        return data.decode(json.detect_encoding(data)).encode()
    except UnicodeError:
        raise SetupError(f"{file.name} is not text in UTF-8. Save it as UTF-8.") from None
