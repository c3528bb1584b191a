"""A golden, inputs, metadata and comparisons for the SparseFlashMla operator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparse_mla_specs.errors import ArgumentError, CaseFileError, MemoryLimitError, ScheduleError

if TYPE_CHECKING:
    from sparse_mla_specs.case import Case
    from sparse_mla_specs.case_builder import make_case
    from sparse_mla_specs.case_file import read_cases
    from sparse_mla_specs.comparison import compare
    from sparse_mla_specs.cpu_operator import register_cpu_operator
    from sparse_mla_specs.criteria import Comparison, operator_criterion, stat_rel_err
    from sparse_mla_specs.golden import sparse_flash_mla
    from sparse_mla_specs.heatmap import heat_map
    from sparse_mla_specs.metadata import metadata_arguments, sparse_flash_mla_metadata
    from sparse_mla_specs.metadata_check import check_metadata
    from sparse_mla_specs.tiled import tiled_sparse_flash_mla

__all__ = [
    "ArgumentError",
    "Case",
    "CaseFileError",
    "Comparison",
    "MemoryLimitError",
    "ScheduleError",
    "check_metadata",
    "compare",
    "heat_map",
    "make_case",
    "metadata_arguments",
    "operator_criterion",
    "read_cases",
    "register_cpu_operator",
    "sparse_flash_mla",
    "sparse_flash_mla_metadata",
    "stat_rel_err",
    "tiled_sparse_flash_mla",
]

# Loaded on first use: the command must start where `import torch` fails.
_MODULES = {
    "Case": "case",
    "Comparison": "criteria",
    "check_metadata": "metadata_check",
    "compare": "comparison",
    "heat_map": "heatmap",
    "make_case": "case_builder",
    "metadata_arguments": "metadata",
    "operator_criterion": "criteria",
    "read_cases": "case_file",
    "register_cpu_operator": "cpu_operator",
    "sparse_flash_mla": "golden",
    "sparse_flash_mla_metadata": "metadata",
    "stat_rel_err": "criteria",
    "tiled_sparse_flash_mla": "tiled",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
