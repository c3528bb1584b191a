"""Runs a program once on the device, and holds it against eager on the CPU."""

from __future__ import annotations

import contextlib
import multiprocessing
import re
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from accel_testkit.tensors import assert_equal
from npu_inductor_tests import internals
from npu_inductor_tests.judge import CANNOT_INTERPRET, CPU, compile_whole, is_healthy, synchronize
from npu_inductor_tests.programs.program import Program, shared_storage
from npu_inductor_tests.wrappers import Evidence, read_wrappers

# Besides these, a trial may turn off one of `internals.OPTIMISATIONS`.
EAGER, WITHOUT_INDUCTOR, COMPILED = "eager", "aot_eager", "compiled"
WRONG_VALUES, WRONG_SHARING = "wrong values", "wrong sharing of storage"
CHECKED_OPERATOR = re.compile(r"Error in op: torch\.ops\.(\S+)")


@dataclass(frozen=True)
class Outcome:
    symptom: str = ""
    """Empty if all was right. For an error it is the type, and the function that raised it."""
    detail: str = ""
    unsupported: str = ""
    evidence: Evidence = field(default_factory=Evidence)
    stopped_card: bool = False


def try_program(program: Program, device: torch.device, way: str = COMPILED) -> Outcome:
    function = program.load()["program"]
    expected, expected_sharing = _observe(program, function, CPU)
    with internals.fresh_compilation() as wrappers, contextlib.ExitStack() as switches:
        if way in internals.OPTIMISATIONS:
            switches.enter_context(internals.turned_off(way))
        if way != EAGER:
            backend = "aot_eager" if way == WITHOUT_INDUCTOR else "inductor"
            function = compile_whole(function, backend=backend, dynamic=program.dynamic)
        try:
            actual, sharing = _observe(program, function, device)
        except Exception as error:
            return _outcome_of(error, stopped_card=not is_healthy(device))
    try:
        assert actual.keys() == expected.keys(), f"got {[*actual]}, not {[*expected]}"
        for what in expected:
            assert_equal(actual[what], expected[what], what=what)
    except AssertionError as error:
        return Outcome(WRONG_VALUES, str(error))
    if sharing != expected_sharing:
        return Outcome(WRONG_SHARING, f"shared: {sharing}, but in eager: {expected_sharing}")
    return Outcome(evidence=read_wrappers(wrappers))


def _observe(
    program: Program, function: Callable[..., list[Tensor]], device: torch.device
) -> tuple[dict[str, Tensor], list[tuple[str, str]]]:
    definitions = program.load()
    arguments = definitions["make_inputs"](device)
    inputs = {line.target: each for line, each in zip(program.inputs, arguments, strict=True)}
    leaves = {name: each for name, each in inputs.items() if each.requires_grad}
    results = function(*arguments)
    seen = {f"result {name}": each for name, each in zip(program.results, results, strict=True)}
    seen |= {f"input {name}": each for name, each in inputs.items()}
    names = list(seen)
    firsts = [names[place] for place in shared_storage(list(seen.values()))]
    pairs = [(first, name) for first, name in zip(firsts, names, strict=True) if first != name]
    gradients = definitions["gradients"](results, list(leaves.values()))
    seen |= {f"gradient of {name}": each for name, each in zip(leaves, gradients, strict=False)}
    synchronize(device)
    return {name: tensor.detach().cpu() for name, tensor in seen.items()}, pairs


def _outcome_of(error: Exception, stopped_card: bool) -> Outcome:
    if found := CANNOT_INTERPRET.search(str(error)):
        return Outcome(unsupported=found[0], stopped_card=stopped_card)
    if stopped_card:
        return Outcome("a kernel fails on the card", str(error), stopped_card=True)
    cause = internals.first_cause(error)
    frame = traceback.extract_tb(cause.__traceback__ or error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.name}"
    if frame.name == "call":  # generated files have random names
        operator = CHECKED_OPERATOR.search(str(cause))
        place = f"the wrapper's check of {operator[1]}" if operator else "the generated wrapper"
    return Outcome(f"{type(cause).__name__} in {place}", str(cause))


class Trials:
    """Tries programs in this process, or in a child that is replaced when it is lost."""

    def __init__(self, device: torch.device, before_each: Callable[[], None]) -> None:
        self.device = device
        self.uses_child = False
        self._before_each = before_each
        self._child: ProcessPoolExecutor | None = None

    def run(self, program: Program, way: str = COMPILED) -> Outcome:
        self._before_each()
        if not self.uses_child:
            outcome = try_program(program, self.device, way)
            self.uses_child = outcome.stopped_card
            return outcome
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            self._child = ProcessPoolExecutor(1, context, _prepare_child, (str(self.device),))
        try:
            outcome = self._child.submit(try_program, program, self.device, way).result()
        except BrokenProcessPool:
            outcome = Outcome("the process crashes", stopped_card=True)
        if outcome.stopped_card:
            self.close()
        return outcome

    def close(self) -> None:
        if self._child:
            self._child.shutdown()
            self._child = None


def _prepare_child(name: str) -> None:
    internals.apply_settings()
    device = torch.device(name)
    if device.type != "cpu":
        getattr(torch, device.type).set_device(device)
