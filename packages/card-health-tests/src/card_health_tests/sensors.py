"""Reading the card's clock and heat while it works."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from accel_testkit import Run
from accel_testkit.node.health.reader import read_cards
from accel_testkit.node.health.readings import CardReading, NodeReading

READINGS = ("temperature", "clock", "throttling")
SHORTEST_INTERVAL = 5.0
MOST_SAMPLES = 120
HARDWARE = {"npu": "npu", "sim": "npu", "rocm": "rocm"}
# Each list picks from the next.
VISIBILITY: dict[str, list[tuple[str, ...]]] = {
    "npu": [("ASCEND_RT_VISIBLE_DEVICES",)],
    "rocm": [("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"), ("ROCR_VISIBLE_DEVICES",)],
}


class Sensors:
    def __init__(self, run: Run) -> None:
        self.samples: list[tuple[float, CardReading]] = []
        """With the seconds since the start."""
        self.failure = ""
        self._hardware = HARDWARE.get(run.device, "")
        self._card = _index_in_driver(self._hardware, run.card)
        if not self._hardware or self._card is None:
            self.failure = "there is no reader for this card's sensors"
        self._interval = max(SHORTEST_INTERVAL, (run.options.get("duration") or 0) / MOST_SAMPLES)
        self._start = time.monotonic()
        self._next = self._start + self._interval
        self._pool = ThreadPoolExecutor(1)
        self._pending: Future[NodeReading] | None = None

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """An idle card lowers its clock, so a reading that outlasts the load is dropped."""
        try:
            yield
        finally:
            self._pending = None

    def poll(self, at_once: bool = False) -> None:
        """Never waits."""
        now = time.monotonic()
        if self._pending and self._pending.done():
            self._keep(self._pending.result(), now - self._start)
            self._pending, self._next = None, now + self._interval
        elif not self._pending and not self.failure and (at_once or now >= self._next):
            assert self._card is not None
            self._pending = self._pool.submit(
                read_cards, self._hardware, readings=READINGS, cards=[self._card]
            )

    def _keep(self, node: NodeReading, seconds: float) -> None:
        card = next((each for each in node.cards if each.card == self._card), None)
        if card is None:
            self.failure = node.failure or f"the driver lists no card {self._card}"
        elif card.celsius is None and card.megahertz is None:
            self.failure = "; ".join(card.unread.values())
        else:
            self.samples.append((seconds, card))


def _index_in_driver(hardware: str, card: int) -> int | None:
    for names in VISIBILITY.get(hardware, ()):
        if listed := next(filter(None, map(os.environ.get, names)), None):
            word = listed.split(",")[card].strip()
            if not word.isdecimal():
                return None
            card = int(word)
    return card
