"""Reading users' files within a limit, and writing files that no reader ever sees half of."""

import contextlib
import os
import shutil
import uuid
from pathlib import Path

from accel_testkit.errors import UsageError

FULL_DISK_BYTES = 2**20


def read_limited(path: Path, what: str, max_bytes: int) -> bytes:
    data = b""
    try:
        # A pipe has no size, so the reading is bounded too.
        if (size := path.stat().st_size) <= max_bytes:
            with path.open("rb") as file:
                data = file.read(size or max_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {what} from {path}: {error.strerror}") from None
    if max(size, len(data)) > max_bytes:
        raise UsageError(f"{path}: a file of {what} may hold at most {max_bytes >> 20} MiB")
    return data


def decode(data: bytes) -> str:
    """By a byte order mark, or as UTF-8, or as GB18030, which contains GBK."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "gb18030"]).unicode_markup or ""


def read_text(path: Path, what: str, max_bytes: int) -> str:
    text = decode(read_limited(path, what, max_bytes))
    if "\0" in text:
        raise UsageError(f"{path}: holds NUL bytes, so it is not text; save the file as UTF-8")
    return text


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_within(folder: Path, name: str) -> Path | None:
    """The file that a results file names, unless it is gone or lies outside their folder."""
    try:
        path = (folder / name).resolve()
        return path if path.is_relative_to(folder.resolve()) and path.is_file() else None
    except (OSError, RuntimeError, ValueError):
        return None


def is_disk_full(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        return shutil.disk_usage(folder).free < FULL_DISK_BYTES
    return False
