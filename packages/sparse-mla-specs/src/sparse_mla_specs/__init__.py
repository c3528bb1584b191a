"""Goldens, inputs, metadata and comparisons for DeepSeek-V4's attention operators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparse_mla_specs.errors import ArgumentError, CaseFileError, MemoryLimitError, ScheduleError

if TYPE_CHECKING:
    from sparse_mla_specs.generation.case import Case
    from sparse_mla_specs.generation.case_builder import make_case
    from sparse_mla_specs.judging.comparison import compare
    from sparse_mla_specs.judging.criteria import Comparison, operator_criterion, stat_rel_err
    from sparse_mla_specs.judging.heatmap import heat_map
    from sparse_mla_specs.kernels.cpu_operator import register_cpu_operator
    from sparse_mla_specs.kernels.tiled import tiled_sparse_flash_mla
    from sparse_mla_specs.operators.attention.codec import (
        decode_rows,
        encode_rows,
        read_rows,
        write_rows,
    )
    from sparse_mla_specs.operators.attention.golden import fp8_sparse_flash_mla
    from sparse_mla_specs.operators.compressor.golden import compressor
    from sparse_mla_specs.operators.compressor.judging import compare_compressed
    from sparse_mla_specs.operators.indexer.golden import quant_lightning_indexer
    from sparse_mla_specs.operators.indexer.judging import compare_indices
    from sparse_mla_specs.operators.table import load_operator
    from sparse_mla_specs.reference.golden import sparse_flash_mla
    from sparse_mla_specs.scheduling.metadata import metadata_arguments, sparse_flash_mla_metadata
    from sparse_mla_specs.scheduling.metadata_check import check_metadata
    from sparse_mla_specs.ttk.case_file import read_cases

__all__ = [
    "ArgumentError",
    "Case",
    "CaseFileError",
    "Comparison",
    "MemoryLimitError",
    "ScheduleError",
    "check_metadata",
    "compare",
    "compare_compressed",
    "compare_indices",
    "compressor",
    "decode_rows",
    "encode_rows",
    "fp8_sparse_flash_mla",
    "heat_map",
    "load_operator",
    "make_case",
    "metadata_arguments",
    "operator_criterion",
    "quant_lightning_indexer",
    "read_cases",
    "read_rows",
    "register_cpu_operator",
    "sparse_flash_mla",
    "sparse_flash_mla_metadata",
    "stat_rel_err",
    "tiled_sparse_flash_mla",
    "write_rows",
]

# Loaded on first use: the command must start where `import torch` fails.
_MODULES = {
    "Case": "generation.case",
    "Comparison": "judging.criteria",
    "check_metadata": "scheduling.metadata_check",
    "compare": "judging.comparison",
    "heat_map": "judging.heatmap",
    "make_case": "generation.case_builder",
    "metadata_arguments": "scheduling.metadata",
    "operator_criterion": "judging.criteria",
    "read_cases": "ttk.case_file",
    "register_cpu_operator": "kernels.cpu_operator",
    "sparse_flash_mla": "reference.golden",
    "sparse_flash_mla_metadata": "scheduling.metadata",
    "stat_rel_err": "judging.criteria",
    "tiled_sparse_flash_mla": "kernels.tiled",
    "compare_compressed": "operators.compressor.judging",
    "compare_indices": "operators.indexer.judging",
    "compressor": "operators.compressor.golden",
    "decode_rows": "operators.attention.codec",
    "encode_rows": "operators.attention.codec",
    "read_rows": "operators.attention.codec",
    "write_rows": "operators.attention.codec",
    "fp8_sparse_flash_mla": "operators.attention.golden",
    "load_operator": "operators.table",
    "quant_lightning_indexer": "operators.indexer.golden",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
