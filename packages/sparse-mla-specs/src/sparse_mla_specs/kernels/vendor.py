"""Reaches the vendor's operators."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.scheduling.metadata import metadata_arguments

PACKAGE = "cann_ops_transformer"
_CANN_ROOTS = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH")


def import_vendor_package() -> ModuleType:
    """CANN installs the package under its own root, which need not be on the path."""
    for variable in _CANN_ROOTS:
        folder = Path(os.environ.get(variable, ""), "python", "site-packages")
        if os.environ.get(variable) and folder.is_dir() and str(folder) not in sys.path:
            sys.path.append(str(folder))
    return importlib.import_module(PACKAGE)


def vendor_metadata(arguments: Mapping[str, Any], device: torch.device) -> Tensor:
    """Run the metadata operator on `device`, for the main operator's arguments."""
    if not hasattr(torch.ops.cann_ops_transformer, "sparse_flash_mla_metadata"):
        import_vendor_package()
    keywords = {
        name: value.to(device) if isinstance(value, Tensor) else value
        for name, value in metadata_arguments(arguments).items()
    }
    positional = [keywords.pop(name) for name in ("num_heads_q", "num_heads_kv", "head_dim")]
    metadata: Tensor = torch.ops.cann_ops_transformer.sparse_flash_mla_metadata(
        *positional, **keywords
    )
    return metadata
