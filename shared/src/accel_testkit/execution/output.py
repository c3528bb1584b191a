"""The end of what a worker prints. It is kept in memory, so a flood fills no disk."""

from __future__ import annotations

import contextlib
import os
import select
import threading

MAX_LOG_BYTES = 32 * 1024
_READ_BYTES = 2**20
_POLL_MILLISECONDS = 50


class OutputTail:
    """Give `sink` to the process, and then close it."""

    def __init__(self) -> None:
        self._source, sink = os.pipe()
        os.set_blocking(self._source, False)
        self.sink = os.fdopen(sink, "wb")
        self._tail = b""
        self._is_open = True
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._keep_reading, daemon=True)
        self._reader.start()

    def take(self) -> str:
        """What was printed since the last call: the end of it, if it is long."""
        self._read()
        with self._lock:
            tail, self._tail = self._tail, b""
        return tail.decode(errors="replace").strip()

    def close(self) -> None:
        self._is_open = False
        self._reader.join()
        os.close(self._source)

    def _keep_reading(self) -> None:
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        while self._is_open:
            if poll.poll(_POLL_MILLISECONDS):
                self._read()

    def _read(self) -> None:
        with self._lock, contextlib.suppress(BlockingIOError):
            data = os.read(self._source, _READ_BYTES)
            self._tail = (self._tail + data)[-MAX_LOG_BYTES:]
            if not data:
                self._is_open = False
