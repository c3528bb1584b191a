"""Reading the card's clock and heat while it works."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from accel_testkit import Run
from accel_testkit.node.devices import visible_cards
from accel_testkit.node.health.reader import read_cards
from accel_testkit.node.health.readings import CardReading, NodeReading

READINGS = ("temperature", "clock", "throttling")
SHORTEST_INTERVAL = 5.0
MOST_SAMPLES = 120
HARDWARE = {"npu": "npu", "sim": "npu", "rocm": "rocm"}


class Sensors:
    def __init__(self, run: Run) -> None:
        self.samples: list[tuple[float, CardReading]] = []
        """With the seconds since the start."""
        self.failure = ""
        self._hardware = HARDWARE.get(run.device, "")
        visible = visible_cards(run.device, os.environ)
        self._card = visible[run.card] if run.card < len(visible) else run.card
        if not self._hardware:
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
