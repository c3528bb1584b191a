"""Compiles a function, holds it against eager on the CPU, and gives the verdict."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from accel_testkit import fallback, unsupported
from accel_testkit.tensors import EXACT, assert_close, assert_equal
from npu_inductor_tests import internals
from npu_inductor_tests.problems import copy_to
from npu_inductor_tests.wrappers import Evidence, read_wrappers

Function = Callable[..., Any]
Inputs = Sequence[Tensor]
CPU = torch.device("cpu")
CANNOT_INTERPRET = re.compile(r"acl-sim cannot interpret `[^`]+`")
# How the index checks of Inductor, ATen, CUDA and CANN show. Any other error is no refusal.
# The codes are those of an exception on an AI core, the AI CPU and a vector core.
REFUSAL = re.compile(
    r"out of (bounds|range)|device.side assert|(aicore|aicpu|aivec|vector core) (error|exception)"
    r"|\b(507015|507018|507035)\b",
    re.IGNORECASE,
)
# acl-sim stops such an access, but a card would have made it.
STRAY_ACCESS = "outside its allocation"


@dataclass
class Judge:
    device: torch.device
    artefacts: Path
    record: Callable[..., None]
    before_compiling: Callable[[], None] = lambda: None

    def check(
        self, function: Function, *input_sets: Inputs, exact: bool = True, **options: Any
    ) -> None:
        """The whole of an ordinary case. `options` reach `torch.compile`."""
        self.conclude(self.compare(function, *input_sets, exact=exact, **options))

    def compare(
        self, function: Function, *input_sets: Inputs, exact: bool = True, **options: Any
    ) -> Evidence:
        """Compiles once, and runs each set of inputs. Those that require a gradient get one."""
        saved: dict[str, Any] = {}
        with self._compiling(saved) as wrappers:
            compiled = compile_whole(function, **options)
            for inputs in input_sets:
                saved.clear()
                saved["inputs"] = list(inputs)
                expected = saved["expected"] = observe(function, inputs, CPU)
                actual = saved["actual"] = observe(compiled, inputs, self.device)
                assert actual.keys() == expected.keys(), f"got {[*actual]}, not {[*expected]}"
                for what in expected:
                    tolerance = EXACT if exact or what.startswith("input") else None
                    assert_close(actual[what], expected[what], tolerance, what=what)
        assert wrappers, "Inductor was never called: is torch.compile disabled?"
        return read_wrappers(wrappers)

    def check_like_eager(self, function: Function, inputs: Inputs) -> None:
        """For inputs that eager may refuse: the compiled function must then refuse them too."""
        try:
            observe(function, inputs, CPU)
        except (IndexError, RuntimeError) as error:
            refusal = str(error).splitlines()[0]
        else:
            self.check(function, inputs)
            return
        with (
            self._compiling({"inputs": list(inputs)}) as wrappers,
            internals.autotuner_log() as log,
        ):
            try:
                observe(compile_whole(function), inputs, self.device)
            except Exception as error:
                message = f"{error}\n{log.getvalue()}"
                if STRAY_ACCESS in message or not REFUSAL.search(message):
                    raise
            else:
                if fallbacks := read_wrappers(wrappers).fallbacks:
                    unsupported(
                        f"the index goes to {fallbacks[0]}, whose checks are not Inductor's"
                    )
                raise AssertionError(f"accepted an index that eager refuses ({refusal})")
        if not wrappers:
            fallback("refused while tracing, before any kernel was generated")
        self.conclude(read_wrappers(wrappers))

    def conclude(self, evidence: Evidence) -> None:
        self.record(kernels=evidence.kernels, kernel_kinds=evidence.kernel_kinds)
        if objection := evidence.objection():
            fallback(f"right, but the generated code {objection}")

    @contextlib.contextmanager
    def _compiling(self, saved: dict[str, Any]) -> Iterator[list[str]]:
        self.before_compiling()
        with internals.fresh_compilation() as wrappers:
            try:
                yield wrappers
            except Exception as error:
                if found := CANNOT_INTERPRET.search(str(error)):
                    unsupported(found[0])
                self._save(saved, wrappers)
                if internals.is_refusal_of_every_tiling(error):
                    self.record(refused_kernels=1)
                    raise AssertionError(f"no tiling of a kernel compiles: {error}") from error
                raise

    def _save(self, saved: dict[str, Any], wrappers: Sequence[str]) -> None:
        for earlier in self.artefacts.iterdir():  # from a larger example of the same case
            earlier.unlink()
        for name, tensors in saved.items():
            torch.save(tensors, self.artefacts / f"{name}.pt")
        for number, wrapper in enumerate(wrappers):
            (self.artefacts / f"generated_{number}.py").write_text(wrapper, encoding="utf-8")


def compile_whole(function: Function, **options: Any) -> Function:
    """With `fullgraph`, a graph break or the recompile limit is an error, not an eager run."""
    compiled: Function = torch.compile(function, **{"fullgraph": True, "dynamic": False, **options})
    return compiled


def observe(function: Function, inputs: Inputs, device: torch.device) -> dict[str, Tensor]:
    """All that a call gives or may change, on the CPU."""
    arguments = [copy_to(tensor, device) for tensor in inputs]
    result = function(*arguments)
    seen = {"result": result}
    storage = result.untyped_storage().data_ptr()
    sharing = [bool(storage) and storage == each.untyped_storage().data_ptr() for each in arguments]
    if result.requires_grad:
        weights = (torch.arange(result.numel()) % 7 - 3).view(result.shape).to(result.dtype)
        result.backward(weights.to(device))
    synchronize(device)
    for number, argument in enumerate(arguments):
        seen[f"input {number} after the call"] = argument
        if argument.grad is not None:
            seen[f"gradient of input {number}"] = argument.grad
    seen["the result's sharing of storage with each input"] = torch.tensor(sharing)
    return {what: tensor.detach().to(CPU, copy=True) for what, tensor in seen.items()}


def synchronize(device: torch.device) -> None:
    """Before a copy, which would report a kernel's failure without its cause."""
    if device.type != "cpu":
        getattr(torch, device.type).synchronize(device)


def is_healthy(device: torch.device) -> bool:
    """After a failed assertion in a kernel, a card may refuse all further work."""
    try:
        assert_equal(torch.ones(2).to(device) + 1, torch.full((2,), 2.0))
    except (AssertionError, RuntimeError):
        return False
    return True
