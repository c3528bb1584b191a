"""The compressor's inputs and chip rules. The rules are those of vllm-ascend's tiling checks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.case import Case
from sparse_mla_specs.generation.inputs import Recipe
from sparse_mla_specs.generation.lengths import copy_values
from sparse_mla_specs.judging.criteria import Comparison
from sparse_mla_specs.operators.base import Arguments, Operator, Trial
from sparse_mla_specs.operators.compressor.call import INTERLEAVED, CompressorCall
from sparse_mla_specs.operators.compressor.golden import compressor
from sparse_mla_specs.operators.compressor.judging import compare_compressed
from sparse_mla_specs.operators.compressor.kernel import CompressorKernel
from sparse_mla_specs.operators.compressor.trials import (
    KINDS,
    ROPE_DIM,
    compressor_case,
    compressor_trials,
)
from sparse_mla_specs.operators.drawing import draw_into, even_offsets, shuffled_table
from sparse_mla_specs.spec.chips import CHIPS
from sparse_mla_specs.ttk.csv_table import Row
from sparse_mla_specs.ttk.parameter_table import read_sizes


class Compressor(Operator):
    tensors = tuple(each.name for each in fields(CompressorCall) if "Tensor" in str(each.type))
    attributes = tuple(
        each.name for each in fields(CompressorCall) if "Tensor" not in str(each.type)
    )
    written = ("state_cache",)

    def trials(self, chip: str) -> list[Trial]:
        return compressor_trials(chip)

    def from_parameters(self, name: str, row: Row, chip: str) -> Case:
        sizes = read_sizes(row, h=4096, d=512, cmp_ratio=4, block_size=8)
        require(sizes["s1"] <= sizes["s2"], "s2", "counts S1's tokens too, so it cannot be less")
        return compressor_case(
            name,
            [sizes["s1"]] * sizes["b"],
            [sizes["s2"] - sizes["s1"]] * sizes["b"],
            chip=chip,
            ratio=sizes["cmp_ratio"],
            dim=sizes["d"],
            hidden=sizes["h"],
            page_size=sizes["block_size"],
        )

    def fill(self, arguments: Arguments, recipe: Recipe, rng: np.random.Generator) -> None:
        call = CompressorCall(**arguments)

        def fill_integers(name: str, otherwise: Any) -> None:
            if arguments.get(name) is not None:
                copy_values(name, arguments[name], recipe.values.get(name, otherwise))

        fill_integers("cu_seqlens", even_offsets(len(call.x), call.batch))
        offsets = call.cu_seqlens
        fill_integers("seqused", call.x.shape[1] if offsets is None else offsets.diff().tolist())
        fill_integers("start_pos", 0)
        pages, page_size = call.state_cache.shape[:2]
        owned = np.zeros(call.state_block_table.shape, bool)
        for chunk in call.chunks():
            first = max(call.window_start(chunk.positions.start), 0) // page_size
            owned[chunk.sequence, first : -(-chunk.positions.stop // page_size)] = True
        given = "state_block_table" in recipe.values
        table = None if given else shuffled_table("state_cache", owned, pages, rng)
        fill_integers("state_block_table", table)

        # Values and gates get a deviation of 1, so that every token of a window counts.
        weight = 3 / math.sqrt(call.x.shape[-1])
        ranges = {"x": (-1, 1), "wkv": (-weight, weight), "wgate": (-weight, weight)}
        ranges |= {"state_cache": (-2, 2), "ape": (-1, 1), "norm_weight": (0.5, 1.5)}
        for name, default in ranges.items():
            draw_into(name, arguments[name], default, recipe, rng)
        pairs = (*call.rope_sin.shape[:-1], call.rope_head_dim // 2)
        angles = torch.from_numpy(rng.uniform(-math.pi, math.pi, pairs))
        angles = torch.stack([angles, angles], -1 if call.rotary_mode == INTERLEAVED else -2)
        for name, table_values in (("rope_sin", angles.sin()), ("rope_cos", angles.cos())):
            copy_values(name, arguments[name], recipe.values.get(name, table_values.numpy()))

    def broken_rule(self, arguments: Arguments, chip: str) -> str | None:
        call = CompressorCall(**arguments)
        kinds = [(ratio, 2 if ratio == 4 else 1, dim) for ratio, dim in KINDS.values()]
        kind, hidden = (call.cmp_ratio, call.coff, call.dim), call.x.shape[-1]
        norm_dtype = torch.float32 if chip == "950" else call.x.dtype
        rope_fits = chip != "950" or call.rope_sin.dtype == torch.float32
        rules = {
            f"(cmp_ratio, coff, D) must be one of {kinds}": kind in kinds,
            "H must be a multiple of 512, from 1024 to 10240": hidden in range(1024, 10241, 512),
            f"rope_head_dim must be {ROPE_DIM}": call.rope_head_dim == ROPE_DIM,
            "rotary_mode must be 2": call.rotary_mode == INTERLEAVED,
            "the page size must be at most 1024": call.state_cache.shape[1] <= 1024,
            f"norm_weight must be {norm_dtype}": call.norm_weight.dtype == norm_dtype,
            "rope_sin and rope_cos must be float32": rope_fits,
        }
        return CHIPS[chip].first_unmet(rules)

    def golden(self, arguments: Arguments) -> Sequence[Tensor | None]:
        return [compressor(**arguments | {"state_cache": arguments["state_cache"].clone()})]

    def compare(self, outputs: Sequence[Any], arguments: Arguments) -> Comparison:
        return compare_compressed(outputs[0], outputs[-1] if len(outputs) > 1 else None, arguments)

    def cpu_kernel(self, chip: str) -> Callable[..., Any]:
        return CompressorKernel.launch

    def for_namespace(self, arguments: Arguments, namespace: str) -> Arguments:
        # vllm-ascend's schema has no defaults, and the vendor's own takes float32 on every chip.
        complete = dict.fromkeys(self.tensors) | arguments
        if namespace == "custom":
            complete["norm_weight"] = arguments["norm_weight"].float()
        return complete
