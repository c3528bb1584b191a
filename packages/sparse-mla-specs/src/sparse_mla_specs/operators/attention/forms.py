"""Each form translates between its own arguments and those of `sparse_flash_mla`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.case import Case, TensorSpec
from sparse_mla_specs.generation.inputs import Recipe, fill_inputs
from sparse_mla_specs.generation.storage import whole_storage
from sparse_mla_specs.judging.comparison import compare
from sparse_mla_specs.judging.criteria import Comparison
from sparse_mla_specs.kernels import sharedkv
from sparse_mla_specs.kernels.tiled import tiled_sparse_flash_mla
from sparse_mla_specs.operators.attention import codec, trials
from sparse_mla_specs.operators.attention.golden import POOL_NAMES, decoded, with_blank_pools
from sparse_mla_specs.operators.attention.kernel import Fp8Kernel
from sparse_mla_specs.operators.base import Arguments, Operator, Trial
from sparse_mla_specs.reference.golden import sparse_flash_mla
from sparse_mla_specs.scheduling.metadata import metadata_arguments
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.chips import CHIPS, first_broken
from sparse_mla_specs.spec.selection import select_keys
from sparse_mla_specs.spec.signature import (
    ATTRIBUTES,
    CAUSAL,
    HEAD_DIM,
    OLDEST_RELEASE,
    TENSORS,
    WINDOW,
)
from sparse_mla_specs.ttk.attributes import read_recipe
from sparse_mla_specs.ttk.csv_table import Row
from sparse_mla_specs.ttk.parameter_table import REQUIRED, expand_parameters

# As e4m3 it is 3.25, and twice over as bfloat16 it is 3152.
_POISON_BYTE = 0x45


class AttentionForm(Operator):
    tensors: ClassVar[tuple[str, ...]] = TENSORS
    attributes: ClassVar[tuple[str, ...]] = ATTRIBUTES
    paged: ClassVar = {"ori_kv": "ori_block_table", "cmp_kv": "cmp_block_table"}
    required_columns = REQUIRED

    def own_case(self, case: Case) -> Case:
        """Translate a case of `sparse_flash_mla`."""
        return case

    def plain(self, arguments: Arguments) -> Arguments:
        """Translate to the arguments of `sparse_flash_mla`. The pools stay as they are."""
        return arguments

    def layout(self, arguments: Arguments) -> str | None:
        """The layout of the pools' rows, if they are in FP8."""
        return None

    def from_parameters(self, name: str, row: Row, chip: str) -> Case:
        return self.own_case(_plain_case(name, row))

    def fill(self, arguments: Arguments, recipe: Recipe, rng: np.random.Generator) -> None:
        call = self._call(arguments)
        fill_inputs(call, recipe, rng)
        if self.layout(arguments) is None:
            return
        for keys in select_keys(call, lenient_indices=True)[1]:
            name, numbers = f"{keys.pool.name}_kv", torch.from_numpy(keys.rows_read())
            if not recipe.sparse_pools:
                whole_storage(arguments[name].view(torch.uint8)).fill_(_POISON_BYTE)
            # Groups of unequal size get unequal scales, so that the wrong scale shows.
            gains = 2 ** rng.uniform(-3, 0, (len(numbers), HEAD_DIM // codec.GROUP, 1))
            rows = keys.pool.kv.view(-1, HEAD_DIM // codec.GROUP, codec.GROUP)[numbers]
            self.store(arguments, name, numbers, (rows * torch.tensor(gains).float()).flatten(1))

    def store(self, arguments: Arguments, pool: str, numbers: Tensor, keys: Tensor) -> None:
        """Write keys (rows, 512) to the rows of a pool with these numbers."""
        cache = arguments[pool]
        if layout := self.layout(arguments):
            codec.write_rows(cache, numbers, codec.encode_rows(keys, layout), layout)
        else:
            cache[numbers // cache.shape[1], numbers % cache.shape[1], 0] = keys

    def broken_rule(self, arguments: Arguments, chip: str) -> str | None:
        return CHIPS[chip].broken_rule(self._call(arguments))

    def golden(self, arguments: Arguments) -> Sequence[Tensor | None]:
        out, lse = sparse_flash_mla(**self._decoded(arguments))
        return out, lse if arguments.get("return_softmax_lse") else None

    def compare(self, outputs: Sequence[Any], arguments: Arguments) -> Comparison:
        return compare(outputs, self._decoded(arguments))

    def cpu_kernel(self, chip: str, fp8_kernel: type[Fp8Kernel] = Fp8Kernel) -> Callable[..., Any]:
        def kernel(q: Tensor, **keywords: Any) -> tuple[Tensor, Tensor]:
            arguments = {"q": q, **keywords}
            if layout := self.layout(arguments):
                return fp8_kernel(self.plain(arguments), layout).attend()
            return tiled_sparse_flash_mla(**self.plain(arguments), chip=chip)

        return kernel

    def metadata_arguments(self, arguments: Arguments, device: torch.device) -> Arguments:
        return metadata_arguments(vars(self._call(arguments)))

    def _call(self, arguments: Arguments) -> Call:
        layout, plain = self.layout(arguments), self.plain(arguments)
        return Call(**(with_blank_pools(plain, layout) if layout else plain))

    def _decoded(self, arguments: Arguments) -> Arguments:
        layout, plain = self.layout(arguments), self.plain(arguments)
        return decoded(plain, layout) if layout else plain

    def _own_trials(self, plain: list[Trial]) -> list[Trial]:
        return [replace(trial, case=self.own_case(trial.case)) for trial in plain]


def _plain_case(name: str, row: Row) -> Case:
    tensors, attributes = expand_parameters(row)
    own = {key: value for key, value in attributes.items() if key in ATTRIBUTES}
    return Case(name, tensors, own, read_recipe(attributes, {}))


def _in_fp8(case: Case, layout: str) -> Case:
    """Give the pools rows of bytes. A gap between pages keeps its size in rows."""
    width, tensors = codec.LAYOUTS[layout].width, dict(case.tensors)
    for name in tensors.keys() & POOL_NAMES:
        spec = tensors[name]
        strides = spec.strides and (*(step // HEAD_DIM * width for step in spec.strides[:-1]), 1)
        tensors[name] = TensorSpec((*spec.shape[:-1], width), codec.FP8, strides)
    return replace(case, tensors=tensors)


def _without(arguments: Arguments, **only: int) -> Arguments:
    """Drop attributes that may have one value only."""
    for name, value in only.items():
        require(arguments.get(name) == value, name, f"must be {value}, got {arguments.get(name)}")
    return {name: value for name, value in arguments.items() if name not in only}


class VllmSparseFlashMla(AttentionForm):
    """vllm-ascend's own build for DeepSeek-V4.1. Without a cmp pool it wants a ratio of 0."""

    def trials(self, chip: str) -> list[Trial]:
        return self._own_trials(trials.v4_1_trials())

    def own_case(self, case: Case) -> Case:
        return case if "cmp_kv" in case.tensors else case.with_attributes(cmp_ratio=0)

    def plain(self, arguments: Arguments) -> Arguments:
        return arguments if arguments.get("cmp_kv") is not None else arguments | {"cmp_ratio": 1}

    def metadata_arguments(self, arguments: Arguments, device: torch.device) -> Arguments:
        ratio = {"cmp_ratio": arguments.get("cmp_ratio")}
        return super().metadata_arguments(arguments, device) | ratio


class MixedQuant(AttentionForm):
    attributes = ("quant_mode", "rope_head_dim", *ATTRIBUTES)

    def trials(self, chip: str) -> list[Trial]:
        found = []
        for mode in (1, 2):
            for trial in [*trials.fp8_trials(), *trials.layout_trials(paged_only=mode == 2)]:
                case = replace(trial.case, name=f"mode-{mode}-{trial.case.name}")
                found.append(replace(trial, case=self.own_case(case, mode)))
        return found

    def own_case(self, case: Case, quant_mode: int = 1) -> Case:
        case = case.with_attributes(quant_mode=quant_mode, rope_head_dim=codec.ROPE_DIM)
        return _in_fp8(case, f"mixed-{quant_mode}")

    def from_parameters(self, name: str, row: Row, chip: str) -> Case:
        require(row["quant_mode"] in ("", "1", "2"), "quant_mode", "must be 1 or 2")
        return self.own_case(_plain_case(name, row), int(row["quant_mode"] or 1))

    def plain(self, arguments: Arguments) -> Arguments:
        return _without(arguments, quant_mode=arguments["quant_mode"], rope_head_dim=codec.ROPE_DIM)

    def layout(self, arguments: Arguments) -> str:
        require(arguments.get("quant_mode") in (1, 2), "quant_mode", "must be 1 or 2")
        return f"mixed-{arguments['quant_mode']}"

    def broken_rule(self, arguments: Arguments, chip: str) -> str | None:
        return CHIPS[chip].broken_rule(self._call(arguments), OLDEST_RELEASE)

    def metadata_arguments(self, arguments: Arguments, device: torch.device) -> Arguments:
        own = {name: arguments[name] for name in ("quant_mode", "rope_head_dim")}
        return super().metadata_arguments(arguments, device) | own


class SharedKv(AttentionForm):
    tensors = (*TENSORS[:11], "seqused_kv", "sinks", "metadata")
    attributes = tuple(name for name in ATTRIBUTES if name != "topk_value_mode")

    def trials(self, chip: str) -> list[Trial]:
        # SGLang keeps a second build, under torch.ops.npu, for its drafts alone.
        served = [replace(t, namespaces=("_C_ascend", "custom")) for t in trials.served_trials()]
        return self._own_trials([*served, trials.draft_trial()])

    def own_case(self, case: Case) -> Case:
        tensors, tokens = dict(case.tensors), math.prod(case.tensors["q"].shape[:-2])
        if rule := first_broken(sharedkv.RULES, case.meta_call()):
            return Case(case.name, {}, {}, unsupported=f"{sharedkv.NAME}: {rule}")
        if sum(case.recipe.values.get("seqused_q", [tokens])) != tokens:
            return Case(case.name, {}, {}, unsupported=f"{sharedkv.NAME} takes no padding in q")
        tensors["seqused_kv"] = tensors["seqused_ori_kv"]
        tensors = {name: tensors[name] for name in self.tensors if name in tensors}
        tensors.pop("seqused_q", None)
        attributes = {
            name: case.attributes[name] for name in case.attributes.keys() & self.attributes
        }
        attributes |= {"layout_kv": sharedkv.PAGED_LAYOUT, "cmp_mask_mode": CAUSAL}
        attributes["return_softmax_lse"] = False  # Its README promises no LSE.
        values = {"seqused_kv": case.recipe.values["seqused_ori_kv"], **case.recipe.values}
        values = {name: value for name, value in values.items() if name in tensors}
        return Case(case.name, tensors, attributes, replace(case.recipe, values=values))

    def plain(self, arguments: Arguments) -> Arguments:
        require(arguments.get("seqused_kv") is not None, "seqused_kv", "is required")
        return sharedkv.from_sharedkv(**arguments)

    def fill(self, arguments: Arguments, recipe: Recipe, rng: np.random.Generator) -> None:
        if "seqused_kv" in recipe.values:
            values = {**recipe.values, "seqused_ori_kv": recipe.values["seqused_kv"]}
            recipe = replace(recipe, values=values)
        super().fill(arguments, recipe, rng)

    def broken_rule(self, arguments: Arguments, chip: str) -> str | None:
        return sharedkv.broken_rule(self._call(arguments), CHIPS[chip])

    def metadata_arguments(self, arguments: Arguments, device: torch.device) -> Arguments:
        return sharedkv.metadata_keywords(vars(self._call(arguments)), device)


class KvQuantSharedKv(SharedKv):
    _OWN: ClassVar = {"kv_quant_mode": 1, "tile_size": codec.GROUP, "rope_head_dim": codec.ROPE_DIM}
    attributes = (*_OWN, *SharedKv.attributes)
    positional = ("q", "kv_quant_mode", *SharedKv.tensors[1:], *attributes[1:])

    def trials(self, chip: str) -> list[Trial]:
        return self._own_trials(trials.fp8_trials())

    def own_case(self, case: Case) -> Case:
        return _in_fp8(super().own_case(case), "sharedkv").with_attributes(**self._OWN)

    def plain(self, arguments: Arguments) -> Arguments:
        return super().plain(_without(arguments, **self._OWN))

    def layout(self, arguments: Arguments) -> str:
        return "sharedkv"

    def broken_rule(self, arguments: Arguments, chip: str) -> str | None:
        call = self._call(arguments)
        window = (call.ori_mask_mode, call.ori_win_left, call.ori_win_right)
        rules = {
            "q must have 64 or 128 heads": call.heads in (64, 128),
            "an ori list is not accepted": call.ori_sparse_indices is None,
            "ori_mask_mode must be 4 and the window 127/0": window == (WINDOW, 127, 0),
            "cmp_ratio must be 4 or 128": call.cmp_kv is None or call.cmp_ratio in (4, 128),
            "sinks is required": call.sinks is not None,
        }
        return CHIPS[chip].first_unmet(rules)

    def metadata_arguments(self, arguments: Arguments, device: torch.device) -> Arguments:
        return super().metadata_arguments(arguments, device) | self._OWN
