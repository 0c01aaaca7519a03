"""Opens the files that `explain` and `replay` are given."""

import json
import sys
from pathlib import Path

from trimproxy import saved
from trimproxy.cli.wording import counted
from trimproxy.refusal import SetupError

LARGEST_FILE_MB = 512  # an export holds years of conversations, so it may be larger than any one request
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # how zip, gzip and zstd files begin


def conversations_at(path: Path, max_body_mb: int) -> list[saved.SavedConversation]:
    """Reads a file, or standard input for `-`. Raises SetupError."""
    if path.is_dir():
        raise SetupError(f"{path} is a folder. Name the files in it, such as {path / '*.jsonl'}.")
    name = "<stdin>" if str(path) == "-" else str(path)
    conversations, left_out = saved.read(_text_of(path, name, max(LARGEST_FILE_MB, max_body_mb)), name)
    if left_out:
        note(f"Left out {counted(len(left_out), 'empty or damaged item')}. The first: {left_out[0]}")
    return conversations


def admit(conversation: saved.SavedConversation, max_body_mb: int) -> None:
    """Refuses a conversation that the server would find too large, and says what its figures will lack."""
    if len(conversation.body) > max_body_mb << 20:
        raise SetupError(f"{conversation.where} is over {max_body_mb} MiB. Shorten it, or raise `max_body_mb`.")
    if conversation.warning:
        note(f"{conversation.where}: {conversation.warning}")


def note(text: str) -> None:
    """Tells the user beside the output, which may be JSON."""
    print(text, file=sys.stderr)


def _text_of(path: Path, name: str, megabytes: int) -> str:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read((megabytes << 20) + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Name a file of saved conversations.") from None
    if data.startswith(_ARCHIVES):
        raise SetupError(f"{name} is an archive. Unpack it first. An export has its chats in conversations.json.")
    if len(data) > megabytes << 20:
        raise SetupError(f"{name} is over {megabytes} MiB. Split it, or raise `max_body_mb` past its size.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise SetupError(f"{name} is not text in UTF-8. Save it as UTF-8.") from None
