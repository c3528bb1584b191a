"""Repeating a workload, and comparing every result with the first, bit for bit and on the card."""

from __future__ import annotations

import hashlib
import time
from collections import Counter
from collections.abc import Callable

import torch

from accel_testkit import unsupported
from card_health_tests.card import Card, differs
from card_health_tests.plan import Length
from card_health_tests.workloads import Workload

RESULTS_IN_A_ROUND = 16
PROBES = 5


class Burn:
    def __init__(self, card: Card, workload: Workload) -> None:
        self._workload = workload
        self.results = 0
        rows, columns = workload.shape
        count = RESULTS_IN_A_ROUND * rows
        table = torch.zeros(count + 1, columns, dtype=workload.dtype, device=card.device)
        # Every other round lies one row further, so a result that is never written shows.
        self._rounds = [table[shift : shift + count].view(-1, rows, columns) for shift in (0, 1)]
        self._slots = [each.unbind() for each in self._rounds]
        self._side = 0
        first = self._first_result()
        self.digest = _digest(first)
        self._first = first
        self._first_on_card = first.to(card.device)
        self._prove_comparison()

    def _first_result(self) -> torch.Tensor:
        slots = self._slots[self._side]
        if errors_in := self._workload.errors_in:
            self._workload.run(slots[0])
            first = slots[0].to("cpu", copy=True)
            if errors := errors_in(first):
                raise AssertionError(f"the first result is wrong: {'; '.join(errors)}")
            return first
        for slot in slots[:PROBES]:
            self._workload.run(slot)
        results = [slot.to("cpu", copy=True) for slot in slots[:PROBES]]
        (_, alike), *others = Counter(map(_digest, results)).most_common()
        if alike == 1:
            unsupported(f"this stack does not repeat itself: {PROBES} results all differ")
        if others:
            raise AssertionError(f"only {alike} of the first {PROBES} results are alike")
        if not results[0].float().isfinite().all() or not results[0].any():
            raise AssertionError("the result is all zero, or holds an infinity or a NaN")
        return results[0]

    def _prove_comparison(self) -> None:
        spoilt = self._first.view(torch.int32).clone()
        spoilt[-1, -1] ^= 1
        if not differs(spoilt.to(self._first_on_card.device), self._first_on_card):
            raise AssertionError("the card's comparison misses a bit that was flipped on purpose")

    def compute(self) -> None:
        self._side = 1 - self._side
        for slot in self._slots[self._side]:
            self._workload.run(slot)
        self.results += RESULTS_IN_A_ROUND

    def check(self) -> None:
        """Of the round that was last computed."""
        if differs(self._rounds[self._side], self._first_on_card):
            raise AssertionError(self._describe_difference())

    def run(self, length: Length, after_round: Callable[[], object] = lambda: None) -> None:
        end, rounds = time.monotonic() + length.seconds, 0
        while rounds < length.rounds or time.monotonic() < end:
            self.compute()
            self.check()
            after_round()
            rounds += 1

    def _describe_difference(self) -> str:
        bits = {2: torch.int16, 4: torch.int32}[self._first.element_size()]
        for index, slot in enumerate(self._slots[self._side]):
            result = slot.cpu()
            differs = result.view(bits) != self._first.view(bits)
            if differs.any():
                row, column = divmod(int(differs.flatten().byte().argmax()), differs.shape[1])
                got, first = result[row, column].item(), self._first[row, column].item()
                number = self.results - RESULTS_IN_A_ROUND + index + 1
                return (
                    f"repeat {number} differs from the first result in {int(differs.sum())} of "
                    f"{differs.numel()} elements: [{row}, {column}] is {got!r} for {first!r}"
                )
        return "the card found a difference between results that are alike when read again"


def _digest(result: torch.Tensor) -> str:
    return hashlib.sha256(result.view(torch.uint8).numpy().data).hexdigest()[:16]
