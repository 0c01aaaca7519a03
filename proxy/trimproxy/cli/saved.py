"""Opens the files that `explain` and `replay` are given."""

import codecs
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

from trimproxy import saved
from trimproxy.cli.printing import counted, note
from trimproxy.refusal import SetupError

LARGEST_FILE_MB = 512  # An export holds years of conversations, so it may be larger than any one request.
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # Zip, gzip and zstd files begin with these.
_opens_as_capture = re.compile(r'\s*\{\s*"capture"\s*:').match


class UnreadableFile(SetupError):
    """The path is at fault, not what the file holds."""


def conversations_at(path: Path, max_body_mb: int) -> list[saved.SavedConversation]:
    """Reads a file, a capture folder, or standard input for `-`. Raises SetupError."""
    if path.is_dir():
        return _captured_in(path)
    name = "<stdin>" if str(path) == "-" else str(path)
    text = _text_of(path, name, max(LARGEST_FILE_MB, max_body_mb))
    if _opens_as_capture(text):
        from trimproxy.captures import capture

        with suppress(SetupError):  # Another program's log may have such a field too.
            if (found := capture.decode(text.strip().encode(), name)).about.has_history:
                return [found.as_saved()]
    conversations, left_out = saved.read(text, name)
    if left_out:
        note(f"Left out {counted(len(left_out), 'empty or damaged item')}. The first: {left_out[0]}")
    return conversations


def admit(conversation: saved.SavedConversation, max_body_mb: int) -> None:
    """Refuses a conversation that the server would find too large, and says what its figures will lack."""
    if len(conversation.body) > max_body_mb << 20:
        raise SetupError(f"{conversation.where} is over {max_body_mb} MiB. Shorten it, or raise `max_body_mb`.")
    if conversation.warning:
        note(f"{conversation.where}: {conversation.warning}")


def _captured_in(path: Path) -> list[saved.SavedConversation]:
    from trimproxy.captures import capture, folder

    conversations, left_out = [], 0
    try:
        files = folder.files_in(path)
        for file in files:
            with suppress(FileNotFoundError):  # It has expired since it was listed.
                try:
                    found = capture.decode(file.read_bytes(), str(file))
                except SetupError as error:
                    note(f"{error} It is left out.")
                    continue
                if found.about.has_history:
                    conversations.append(found.as_saved())
                else:
                    left_out += 1
    except OSError as error:
        raise UnreadableFile(
            f"Cannot read {error.filename}: {error.strerror}. Only the proxy's own user may."
        ) from None
    if not files:
        raise UnreadableFile(f"{path} is a folder with no captures. Name the files in it, such as {path / '*.jsonl'}.")
    if left_out:
        note(f"Left out {counted(left_out, 'request')} whose history the upstream holds, or that had none.")
    if not conversations:
        raise SetupError(f"No capture in {path} has a conversation.")
    return conversations


def _text_of(path: Path, name: str, megabytes: int) -> str:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read((megabytes << 20) + 1)
    except OSError as error:
        raise UnreadableFile(f"Cannot read {path}: {error.strerror}. Name a file of saved conversations.") from None
    if data.startswith(_ARCHIVES):
        raise SetupError(f"{name} is an archive. Unpack it first. An export has its chats in conversations.json.")
    if len(data) > megabytes << 20:
        raise SetupError(f"{name} is over {megabytes} MiB. Split it, or raise `max_body_mb` past its size.")
    try:
        # A live session may end in half a character, which this decoder leaves out.
        return codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
    except UnicodeError:
        raise SetupError(f"{name} is not text in UTF-8. Save it as UTF-8.") from None
