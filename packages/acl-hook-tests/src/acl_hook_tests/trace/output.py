"""The file that `--out` names."""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from acl_hook_tests.errors import BadInput


def check_writable(path: Path) -> None:
    """Before the command runs, so that no long run is made in vain."""
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """An earlier trace stays until the new one is whole."""
    if _is_stream(path):
        with path.open("w") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".acl-trace-{os.urandom(8).hex()}")
    try:
        with partial.open("x") as file:
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Such as /dev/null or a pipe, which must not be replaced."""
    return path.exists() and not path.is_file()
