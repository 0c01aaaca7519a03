"""The files of a capture folder. Only files with a capture's name are ever read or deleted. Everything here blocks."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from trimproxy.policy.schema import CaptureSettings
from trimproxy.upstream.caller import ID_PATTERN

ENDING, DRAFT_ENDING = ".capture.json", ".capture.part"
BLOCK_BYTES = 4096  # A file takes whole blocks of the disk.
SHARE_AFTER_EXPIRY = 0.9  # Expiry leaves some room, so that it need not run after every write.
DAY_SECONDS = 86_400
_is_own = re.compile(f"{ID_PATTERN}(?:{re.escape(ENDING)}|{re.escape(DRAFT_ENDING)})").fullmatch


def size_on_disk(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES


def write(folder: Path, id: str, data: bytes) -> None:
    """Writes a file that only its owner can read, whole or not at all. Raises OSError."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = folder / f"{id}{DRAFT_ENDING}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        draft.replace(folder / f"{id}{ENDING}")
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def file_of(folder: Path, id: str) -> Path | None:
    """Returns where this id's capture would be, or None if it is no id."""
    return folder / f"{id}{ENDING}" if re.fullmatch(ID_PATTERN, id) else None


def files_in(folder: Path) -> list[Path]:
    """Lists the captures, oldest first. Raises OSError."""
    return [folder / name for name in sorted(os.listdir(folder)) if _is_own(name) and name.endswith(ENDING)]


def expire(settings: CaptureSettings) -> None:
    """Deletes the captures that are too old, and then the oldest until the rest fit. Raises OSError."""
    files = []
    with suppress(FileNotFoundError), os.scandir(settings.folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # Another worker may be deleting too.
                if _is_own(entry.name) and entry.is_file(follow_symlinks=False):
                    stat = entry.stat()
                    files.append((stat.st_mtime, entry.path, size_on_disk(stat.st_size)))
    excess = sum(size for _, _, size in files) - SHARE_AFTER_EXPIRY * (settings.max_mb << 20)
    cutoff = time.time() - settings.days * DAY_SECONDS
    for written, path, size in sorted(files):
        if written >= cutoff and excess <= 0:
            break
        Path(path).unlink(missing_ok=True)
        excess -= size
