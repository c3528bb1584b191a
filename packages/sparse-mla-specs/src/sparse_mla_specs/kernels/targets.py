"""The implementation that a run of the suite tests."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from accel_testkit import CannotRun, Run, Stack, UsageError
from sparse_mla_specs.generation.case import Case
from sparse_mla_specs.generation.storage import copy_rows_read, copy_with_strides, is_large
from sparse_mla_specs.kernels import sharedkv
from sparse_mla_specs.kernels.namespaces import find_operators
from sparse_mla_specs.kernels.tiled import tiled_sparse_flash_mla
from sparse_mla_specs.kernels.vendor import PACKAGE, import_vendor_package, vendor_metadata
from sparse_mla_specs.operators.table import OPERATORS
from sparse_mla_specs.reference.threads import single_threaded
from sparse_mla_specs.scheduling.metadata import metadata_arguments, sparse_flash_mla_metadata
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.chips import CHIPS, Chip, chip_of_soc
from sparse_mla_specs.spec.selection import select_keys
from sparse_mla_specs.spec.signature import CANN_9_1_RELEASE, LATEST_RELEASE, OLDEST_RELEASE

Arguments = Mapping[str, Any]
BATCH_CONSISTENCY_LEVEL = 3


@dataclass(frozen=True)
class Target:
    name: str
    device: torch.device
    chip: str
    cube_cores: int
    operator: Callable[..., Any]
    schedule: Callable[[Arguments], Tensor]
    release: str = OLDEST_RELEASE
    is_sharedkv: bool = False
    is_vendors: bool = False
    """The vendor's operator brings its own schedule. Any other kernel is handed ours."""

    @property
    def model(self) -> Chip:
        return CHIPS[self.chip]

    def refusal(self, case: Case) -> str | None:
        """Return why the case is not for this chip, if it is not."""
        if reason := case.why_not_on(self.chip):
            return reason
        call = case.meta_call()
        if self.is_sharedkv:
            return sharedkv.broken_rule(call, self.model)
        return self.model.broken_rule(call, self.release)

    def with_split_rows(self, split_rows: bool) -> Target:
        """Say whether our schedule may share one query's keys among cores, as a 950's does."""
        if self.is_vendors:
            return self
        split_rows = split_rows and self.chip == "950"
        return replace(
            self, schedule=partial(_our_schedule, self.chip, self.cube_cores, split_rows)
        )

    def to_device(self, arguments: Arguments) -> dict[str, Any]:
        """Add a schedule. The rest are copies, so the operator cannot change what judges it."""
        copies = dict(arguments)
        call = Call(**arguments)
        if any(is_large(pool.kv) for pool in call.pools):
            for keys in select_keys(call, lenient_indices=True)[1]:
                if is_large(keys.pool.kv):
                    copies[f"{keys.pool.name}_kv"] = copy_rows_read(keys, self.device)
        for name, value in arguments.items():
            if isinstance(value, Tensor) and copies[name] is value:
                copies[name] = copy_with_strides(value, self.device)
        copies["metadata"] = self.schedule(arguments).to(self.device)
        return copies

    def __call__(self, arguments: Arguments) -> Any:
        copies = self.to_device(arguments)
        outputs = self.operator(copies.pop("q"), **copies)
        if not isinstance(outputs, tuple | list):
            return outputs
        return [output.cpu() if isinstance(output, Tensor) else output for output in outputs]


class NoBatchConsistency(Exception):
    """The stack has no way to ask for results that do not depend on the batch."""


@contextmanager
def batch_consistent(target: Target) -> Iterator[Target]:
    """Yield the target in the mode in which a sequence's result does not depend on its batch."""
    # Only the 950 splits a query's keys among cores, and so has a mode in which it does not.
    if not target.is_vendors or target.device.type != "npu" or target.chip != "950":
        yield target.with_split_rows(False)
        return
    npu = importlib.import_module("torch_npu").npu
    try:
        npu.set_deterministic_level(BATCH_CONSISTENCY_LEVEL)
    except (AttributeError, RuntimeError, ValueError) as error:
        raise NoBatchConsistency(f"torch_npu cannot set deterministic level 3: {error}") from error
    try:
        yield target
    finally:
        npu.set_deterministic_level(0)


def _our_schedule(chip: str, cube_cores: int, split_rows: bool, arguments: Arguments) -> Tensor:
    wanted = metadata_arguments(arguments)
    return sparse_flash_mla_metadata(
        **wanted, chip=chip, cube_cores=cube_cores, split_rows=split_rows
    )


def choose_target(run: Run) -> Target:
    options = run.options
    is_sharedkv = options.get("operator") == sharedkv.NAME
    release = options.get("release") or (OLDEST_RELEASE if is_sharedkv else _release_of(run.stack))
    if run.device == "npu":
        device = torch.device("npu", run.card)
        chip, cube_cores = identify_card(run)
    else:
        # In a rehearsal, the host form stands for the simulated node's chip.
        named = options["chip"] or chip_of_soc(run.stack.chip)
        device, chip = torch.device("cpu"), named or ("a3" if is_sharedkv else "950")
        cube_cores = CHIPS[chip].cube_cores
        if not named and not is_sharedkv:
            release = options.get("release") or LATEST_RELEASE
    if is_sharedkv and chip == "950":
        raise CannotRun(f"{sharedkv.NAME} is built for Atlas A2 and A3 only")
    if is_sharedkv and release != OLDEST_RELEASE:
        raise UsageError(f"--release does not apply to {sharedkv.NAME}")

    if run.device == "npu" and not options["op"]:
        load = sharedkv_target if is_sharedkv else vendor_target
        return replace(load(device, chip, cube_cores), release=release)

    def tiled(q: Tensor, **keywords: Any) -> tuple[Tensor, Tensor]:
        if is_sharedkv:
            keywords = sharedkv.from_sharedkv(**keywords)
        with single_threaded():
            rules = None if is_sharedkv else release
            return tiled_sparse_flash_mla(q, chip=chip, release=rules, **keywords)

    operator = load_function(options["op"]) if options["op"] else tiled
    if is_sharedkv:
        operator = sharedkv.adapt(operator)
    name = options["op"] or "the tiled CPU implementation"
    schedule = partial(_our_schedule, chip, cube_cores, False)
    target = Target(name, device, chip, cube_cores, operator, schedule, release, is_sharedkv)
    # Splitting a row changes its rounding, and only the strict comparison allows for that.
    return target.with_split_rows(not options["op"] and options["compare"] in (None, "strict"))


def _release_of(stack: Stack) -> str:
    cann = stack.version("cann")
    return CANN_9_1_RELEASE if cann and cann.release[:2] <= (9, 1) else OLDEST_RELEASE


def sharedkv_target(device: torch.device, chip: str, cube_cores: int) -> Target:
    homes = OPERATORS[sharedkv.NAME].homes
    if not (present := find_operators(homes, needs_metadata=True)):
        raise CannotRun(f"{sharedkv.NAME} is none of torch.ops.{', '.join(homes)} on this node")
    found = present[0]

    def schedule(arguments: Arguments) -> Tensor:
        return found.schedule(sharedkv.metadata_keywords(arguments, device), device)

    operator = sharedkv.adapt(found.function())
    return Target(
        str(found), device, chip, cube_cores, operator, schedule, is_sharedkv=True, is_vendors=True
    )


def vendor_target(device: torch.device, chip: str, cube_cores: int) -> Target:
    try:
        package = import_vendor_package()
        operator = torch.ops.cann_ops_transformer.sparse_flash_mla
    except Exception as error:
        raise CannotRun(
            f"cannot load {PACKAGE}.sparse_flash_mla: {type(error).__name__}: {error}. "
            "Source CANN's set_env.sh and install its ops-transformer package."
        ) from error
    if device.type != "cpu" and getattr(package, "IS_STANDIN", False):
        raise CannotRun(f"{PACKAGE} is the CPU stand-in: take its folder off PYTHONPATH")
    schedule = partial(vendor_metadata, device=device)
    return Target(PACKAGE, device, chip, cube_cores, operator, schedule, is_vendors=True)


def identify_card(run: Run) -> tuple[str, int]:
    card = importlib.import_module("torch_npu").npu.get_device_properties(run.card)
    chip = run.options["chip"] or chip_of_soc(card.name) or run.options.get("treat_as")
    if chip is None:
        raise CannotRun(
            f"this release knows no SparseFlashMla rules for {card.name}. To go on, name the chip "
            f"that it follows with --treat-as {'|'.join(CHIPS)}; for a newer chip, try 950"
        )
    return chip, getattr(card, "cube_core_num", 0) or CHIPS[chip].cube_cores


def load_function(reference: str) -> Callable[..., Any]:
    """Take `module:function` or `path/to/file.py:function`."""
    module, _, name = reference.rpartition(":")
    folder = os.getcwd()
    if module.endswith(".py"):
        folder, module = str(Path(module).absolute().parent), Path(module).stem
    sys.path.insert(0, folder)
    try:
        function: object = reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        raise UsageError(f"--op {reference}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise UsageError(f"--op {reference}: a {type(function).__name__} cannot be called")
    return function
