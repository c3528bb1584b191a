"""Triton kernels under --shapes-only. One with a large argument is left out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from acl_sim import host_kernels, values
from acl_sim.host_kernels import Mode, View
from acl_sim.triton.interpreter.memory import Allocation, Memory
from acl_sim.triton.pointer_uses import ADDRESS, pointer_uses
from acl_sim.values import Values


def holds_numbers(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.int8


def is_large(tensor: torch.Tensor) -> bool:
    most = values.SMALL_FLOAT_BYTES if holds_numbers(tensor) else values.SMALL_INTEGER_BYTES
    return tensor.nbytes > most


class TrackedMemory(Memory):
    """Learns how far the values that a kernel loads can be trusted."""

    def __init__(self, allocations: Sequence[Allocation]) -> None:
        super().__init__(allocations, checks_races=True)
        self._loaded = Values.REAL
        self._stored: list[View] = []

    def reach(self, action: str, view: View) -> int:
        host_address = super().reach(action, view)
        self._note(action, view)
        if action != "store":
            values.prepare_values(view)
        if action != "load":
            values.set_values(view, Values.REAL)  # for now, so that a later load keeps it
        return host_address

    def settle(self) -> Values:
        """Records what the kernel stored, and returns the least trusted of what it loaded."""
        for action, view in self.accesses():
            self._note(action, view)
        for view in self._stored:
            values.set_values(view, min(self._loaded, Values.MADE_UP))
        return self._loaded

    def _note(self, action: str, view: View) -> None:
        if action != "store":
            self._loaded = max(self._loaded, values.values_of(view))
        if action != "load":
            self._stored.append(view)


class Launch:
    """Holds no tensor, so that a pending kernel keeps no memory alive."""

    def __init__(
        self, function: Any, tensors: Mapping[str, torch.Tensor], storages: Mapping[str, View]
    ) -> None:
        self._uses = pointer_uses(function)
        self._storages = storages
        self._views = {
            name: View(each.data_ptr(), each.itemsize, each.shape, each.stride(), Mode.READ)
            for name, each in tensors.items()
            if each.numel()
        }
        self._integers = {name for name, each in tensors.items() if not holds_numbers(each)}
        self._is_left_out = any(map(is_large, tensors.values()))
        if self._is_left_out and ADDRESS in self._uses.stored:
            reason = "it is left out, and may store through addresses that are no arguments"
            values.note_not_modelled(function.__name__, reason)

    def run(
        self, allocations: Sequence[Allocation], interpret: Callable[[Memory], str | None]
    ) -> str | None:
        if self._is_left_out:
            for name in self._among(self._uses.loaded | self._uses.stored):
                mode = Mode.WRITE if name in self._uses.stored else Mode.READ
                host_kernels.access_now(replace(self._views[name], mode=mode))
            self._leave_out()
            return None
        for storage in self._storages.values():
            values.prepare_values(storage)
        memory = TrackedMemory(allocations)
        failure = interpret(memory)
        loaded = memory.settle()
        if loaded == Values.REAL:
            memory.report_accesses()
            return failure
        # Made-up values may have led it anywhere, so neither its failure nor its races count.
        for name in self._among(self._uses.stored):
            values.doubt_values(self._storages[name], min(loaded, Values.MADE_UP))
        return None

    def _among(self, names: Iterable[str]) -> list[str]:
        return sorted(self._views.keys() & names)

    def _leave_out(self) -> None:
        for name in self._among(self._uses.stored):
            # Counts and lengths that it updates are better left as they were than zeroed.
            if name not in self._integers or name not in self._uses.loaded:
                values.set_values(self._views[name], Values.ABSENT)
            values.doubt_values(self._storages[name], Values.MADE_UP)
