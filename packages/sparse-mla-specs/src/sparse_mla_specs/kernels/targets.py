"""The implementation that a run of the suite tests."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from accel_testkit import CannotRun, Run, UsageError
from sparse_mla_specs.generation.case import Case
from sparse_mla_specs.kernels.tiled import tiled_sparse_flash_mla
from sparse_mla_specs.kernels.vendor import PACKAGE, import_vendor_package, vendor_metadata
from sparse_mla_specs.reference.threads import single_threaded
from sparse_mla_specs.scheduling.metadata import metadata_arguments, sparse_flash_mla_metadata
from sparse_mla_specs.spec.chips import CHIPS, Chip, chip_of_soc

Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Target:
    name: str
    device: torch.device
    chip: str
    cube_cores: int
    operator: Callable[..., Any]
    schedule: Callable[[Arguments], Tensor]

    @property
    def model(self) -> Chip:
        return CHIPS[self.chip]

    def refusal(self, case: Case) -> str | None:
        """Return why the case is not for this chip, if it is not."""
        excluded = [soc[1:] for soc in case.soc_series if soc.startswith("-")]
        included = [soc for soc in case.soc_series if not soc.startswith("-")]
        left_out = included and self.chip not in map(chip_of_soc, included)
        if left_out or self.chip in map(chip_of_soc, excluded):
            return f"soc_series {case.soc_series} leaves out {self.model.title}"
        return self.model.broken_rule(case.sketch())

    def __call__(self, arguments: Arguments) -> Any:
        """The operator gets copies, so it cannot change what its outputs are judged by."""
        copies = {
            name: _copy_with_strides(value, self.device) if isinstance(value, Tensor) else value
            for name, value in arguments.items()
        }
        copies["metadata"] = self.schedule(arguments).to(self.device)
        outputs = self.operator(copies.pop("q"), **copies)
        if not isinstance(outputs, tuple | list):
            return outputs
        return [output.cpu() if isinstance(output, Tensor) else output for output in outputs]


def _copy_with_strides(tensor: Tensor, device: torch.device) -> Tensor:
    """`Tensor.to` would close the gaps of a strided pool, and drop the poison in them."""
    storage = tensor.new_empty(0).set_(tensor.untyped_storage()).to(device, copy=True)
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def choose_target(run: Run) -> Target:
    if run.device == "npu":
        device = torch.device("npu", run.card)
        chip, cube_cores = _identify_card(run)
    else:
        device, chip = torch.device("cpu"), run.options["chip"] or "950"
        cube_cores = CHIPS[chip].cube_cores

    def schedule(arguments: Arguments, split_rows: bool = False) -> Tensor:
        wanted = metadata_arguments(arguments)
        return sparse_flash_mla_metadata(
            **wanted, chip=chip, cube_cores=cube_cores, split_rows=split_rows
        )

    if reference := run.options["op"]:
        return Target(reference, device, chip, cube_cores, _load_function(reference), schedule)
    if run.device == "npu":
        return vendor_target(device, chip, cube_cores)

    def tiled(q: Tensor, **keywords: Any) -> tuple[Tensor, Tensor]:
        with single_threaded():
            return tiled_sparse_flash_mla(q, chip=chip, **keywords)

    # Splitting a row changes its rounding. Only the strict comparison allows for that, and a case
    # file's related samples do not.
    strict = run.options["compare"] in (None, "strict")
    split = chip == "950" and strict and not run.options["cases"]
    name = "the tiled CPU implementation"
    return Target(name, device, chip, cube_cores, tiled, partial(schedule, split_rows=split))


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
    return Target(PACKAGE, device, chip, cube_cores, operator, schedule)


def _identify_card(run: Run) -> tuple[str, int]:
    card = importlib.import_module("torch_npu").npu.get_device_properties(run.card)
    chip = run.options["chip"] or chip_of_soc(card.name)
    if chip is None:
        raise CannotRun(
            f"{card.name} is not known to have SparseFlashMla; "
            f"name the chip whose rules it follows with --chip {'|'.join(CHIPS)}"
        )
    return chip, getattr(card, "cube_core_num", 0) or CHIPS[chip].cube_cores


def _load_function(reference: str) -> Callable[..., Any]:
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
