"""Which operators there are, and where servers keep them. Reading the table needs no torch."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from sparse_mla_specs.errors import require

if TYPE_CHECKING:
    from sparse_mla_specs.operators.base import Operator


class Entry(NamedTuple):
    definition: str
    chips: tuple[str, ...]
    """The first is the default on `cpu`."""
    homes: tuple[str, ...]
    """Its names under `torch.ops`."""


OPERATORS = {
    "quant_lightning_indexer": Entry(
        "indexer.definition:Indexer",
        ("950", "a3", "a2"),
        ("_C_ascend.npu_vllm_quant_lightning_indexer", "custom.npu_quant_lightning_indexer"),
    ),
    "compressor": Entry(
        "compressor.definition:Compressor",
        ("950", "a3", "a2"),
        ("_C_ascend.compressor", "custom.compressor"),
    ),
    "kv_quant_sparse_attn_sharedkv": Entry(
        "attention.forms:KvQuantSharedKv",
        ("950",),
        ("_C_ascend.npu_kv_quant_sparse_attn_sharedkv",),
    ),
    "mixed_quant_sparse_flash_mla": Entry(
        "attention.forms:MixedQuant",
        ("950",),
        ("cann_ops_transformer.mixed_quant_sparse_flash_mla",),
    ),
    "sparse_attn_sharedkv": Entry(
        "attention.forms:SharedKv",
        ("a3", "a2"),
        (
            "_C_ascend.npu_sparse_attn_sharedkv",
            "custom.npu_sparse_attn_sharedkv",
            "npu.sparse_attn_sharedkv",
        ),
    ),
    "npu_sparse_flash_mla": Entry(
        "attention.forms:VllmSparseFlashMla",
        ("a3", "a2"),
        ("_C_ascend.npu_sparse_flash_mla",),
    ),
}


def load_operator(name: str) -> Operator:
    """Return what the suite knows of an operator: its cases, inputs, golden and comparison."""
    require(name in OPERATORS, "operator", f"must be one of {', '.join(OPERATORS)}, got {name!r}")
    operator: Operator = resolve_name(f"{__package__}.{OPERATORS[name].definition}")()
    return operator
