"""Sorts what TTK passes to a hook into the operator's arguments and the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparse_mla_specs.judging.criteria import as_tensor
from sparse_mla_specs.spec.chips import CHIPS, chip_of_soc
from sparse_mla_specs.spec.signature import PARAMETERS
from sparse_mla_specs.ttk.attributes import torch_names

_ACLNN_COUNT = len(PARAMETERS) + 2
Split = tuple[dict[str, Any], dict[str, Any]]


def plain(value: Any) -> Any:
    """Arrays become tensors that share their memory, so that writes reach TTK."""
    if isinstance(value, np.ndarray):
        return as_tensor(value)
    if isinstance(value, np.generic):
        return value.item()
    return value.decode() if isinstance(value, bytes) else value


def split_torch(q: Any, keywords: Mapping[str, Any]) -> Split:
    given = {**keywords, "q": q}
    arguments = {name: plain(given[name]) for name in PARAMETERS if given.get(name) is not None}
    return arguments, {key: value for key, value in given.items() if key not in PARAMETERS}


def split_aclnn(positional: Sequence[Any], keywords: Mapping[str, Any]) -> Split:
    if len(positional) != _ACLNN_COUNT:
        raise TypeError(
            f"an aclnnSparseFlashMla hook takes {_ACLNN_COUNT} positional arguments "
            f"(the operator's and its two outputs), got {len(positional)}"
        )
    arguments, _ = split_torch(positional[0], dict(zip(PARAMETERS, positional, strict=False)))
    return arguments, torch_names(keywords)


def tile_size(extras: Mapping[str, Any]) -> int:
    """The case's own, or else that of the chip under test."""
    chip = chip_of_soc(str(extras.get("short_soc_version"))) or "950"
    size: int = extras.get("tile_size", CHIPS[chip].key_block)
    return size
