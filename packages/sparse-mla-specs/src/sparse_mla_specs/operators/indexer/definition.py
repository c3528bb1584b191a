"""The indexer's inputs and chip rules. The rules are those of its tiling checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.generation.case import Case
from sparse_mla_specs.generation.inputs import Recipe
from sparse_mla_specs.generation.lengths import copy_values
from sparse_mla_specs.generation.storage import whole_storage
from sparse_mla_specs.judging.criteria import Comparison
from sparse_mla_specs.operators.base import Arguments, Operator, Trial
from sparse_mla_specs.operators.drawing import draw_into, even_offsets, shuffled_table
from sparse_mla_specs.operators.indexer.call import INDEX_DIM, IndexerCall
from sparse_mla_specs.operators.indexer.golden import quant_lightning_indexer
from sparse_mla_specs.operators.indexer.judging import compare_indices
from sparse_mla_specs.operators.indexer.kernel import IndexerKernel
from sparse_mla_specs.operators.indexer.trials import (
    HEADS,
    QUERY_DTYPES,
    indexer_case,
    indexer_trials,
)
from sparse_mla_specs.spec.chips import CHIPS
from sparse_mla_specs.spec.geometry import integers
from sparse_mla_specs.ttk.csv_table import Row
from sparse_mla_specs.ttk.parameter_table import read_sizes

_VALUE_RANGES = {torch.int8: (-128, 127), torch.float8_e4m3fn: (-448, 448)}
_SCALE_RANGE = (0.005, 0.02)
# Unused keys get a scale that would put them in any list.
_POISON_BYTE, _POISON_SCALE = 0x45, 4096


class Indexer(Operator):
    tensors = (
        "query",
        "key",
        "weights",
        "query_dequant_scale",
        "key_dequant_scale",
        "actual_seq_lengths_query",
        "actual_seq_lengths_key",
        "block_table",
        "metadata",
    )
    attributes = tuple(each.name for each in fields(IndexerCall) if "Tensor" not in str(each.type))
    positional = tuple(each.name for each in fields(IndexerCall))
    paged: ClassVar = {"key": "block_table", "key_dequant_scale": "block_table"}

    def trials(self, chip: str) -> list[Trial]:
        return indexer_trials(chip)

    def from_parameters(self, name: str, row: Row, chip: str) -> Case:
        sizes = read_sizes(row, n1=HEADS, k=512, cmp_ratio=4, block_size=128)
        return indexer_case(
            name,
            [sizes["s1"]] * sizes["b"],
            [sizes["s2"]] * sizes["b"],
            chip=chip,
            heads=sizes["n1"],
            topk=sizes["k"],
            ratio=sizes["cmp_ratio"],
            page_size=sizes["block_size"],
        )

    def fill(self, arguments: Arguments, recipe: Recipe, rng: np.random.Generator) -> None:
        call = IndexerCall(**arguments)

        def fill_integers(name: str, otherwise: Any) -> None:
            if arguments.get(name) is not None:
                copy_values(name, arguments[name], recipe.values.get(name, otherwise))

        pages, page_size = call.key.shape[:2]
        width = arguments["block_table"].shape[1]
        ends = even_offsets(len(call.query), call.batch)[1:]
        packed = call.layout_query == "TND"
        fill_integers("actual_seq_lengths_query", ends if packed else call.query.shape[1])
        room = min(width, (pages - 1) // call.batch) * page_size
        fill_integers("actual_seq_lengths_key", room * call.cmp_ratio)
        keys = integers(arguments["actual_seq_lengths_key"]) // call.cmp_ratio
        owned = np.arange(width) * page_size < keys[:, None]
        given = "block_table" in recipe.values
        fill_integers("block_table", None if given else shuffled_table("key", owned, pages, rng))
        fill_integers("metadata", 0)

        value_range = _VALUE_RANGES[call.query.dtype]
        draw_into("query", call.query, value_range, recipe, rng)
        draw_into("weights", call.weights, (-1, 1), recipe, rng)
        draw_into("query_dequant_scale", call.query_dequant_scale, _SCALE_RANGE, recipe, rng)
        if not recipe.sparse_pools:
            whole_storage(call.key.view(torch.int8)).fill_(_POISON_BYTE)
            whole_storage(call.key_dequant_scale).fill_(_POISON_SCALE)
        used = torch.from_numpy(np.unique(np.concatenate([r.pages for r in call.requests()])))
        for name, default in (("key", value_range), ("key_dequant_scale", _SCALE_RANGE)):
            pool = arguments[name]
            drawn = pool.new_empty(len(used), *pool.shape[1:])
            draw_into(name, drawn, default, recipe, rng)
            bits = torch.int8 if name == "key" else pool.dtype
            pool.view(bits)[used] = drawn.view(bits)

    def broken_rule(self, arguments: Arguments, chip: str) -> str | None:
        call = IndexerCall(**arguments)
        ratios = (1, 4, 128) if chip == "950" else (1, 2, 4, 8, 16, 32, 64, 128)
        page_size = call.key.shape[1]
        rules = {
            f"query must be {QUERY_DTYPES[chip]}": call.query.dtype == QUERY_DTYPES[chip],
            f"query must have {HEADS} heads": call.query.shape[-2] == HEADS,
            f"cmp_ratio must be one of {ratios}": call.cmp_ratio in ratios,
            "the page size must be a multiple of 16, up to 1024": page_size in range(16, 1025, 16),
        }
        return CHIPS[chip].first_unmet(rules)

    def golden(self, arguments: Arguments) -> Sequence[Tensor | None]:
        return quant_lightning_indexer(**arguments)[0], None

    def compare(self, outputs: Sequence[Any], arguments: Arguments) -> Comparison:
        return compare_indices(outputs[0], arguments)

    def cpu_kernel(self, chip: str) -> Callable[..., Any]:
        return IndexerKernel.launch

    def metadata_arguments(self, arguments: Arguments, device: torch.device) -> Arguments:
        shared = ("actual_seq_lengths_query", "actual_seq_lengths_key", *self.attributes)
        kept = {name: arguments[name] for name in shared if name in arguments}
        kept.pop("return_value", None)
        call = IndexerCall(**arguments)
        return kept | {
            "num_heads_q": call.query.shape[-2],
            "num_heads_k": 1,
            "head_dim": INDEX_DIM,
            "query_quant_mode": call.query_quant_mode,
            "key_quant_mode": call.key_quant_mode,
            "batch_size": call.batch,
            "max_seqlen_q": int(call.query_extents()[1].max()),
            "max_seqlen_k": int(arguments["actual_seq_lengths_key"].max()),
            "device": str(device),
        }
