"""What a TTK case says beside the operator's arguments. Shared by the plugin and `--cases`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.inputs import DEFAULT_RANGES
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.signature import FROM_ACLNN, TENSORS


def torch_names(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Rename aclnn's camelCase attributes."""
    renamed: dict[str, Any] = {}
    for key, value in attributes.items():
        name = FROM_ACLNN.get(key, key)
        require(name not in renamed or renamed[name] == value, name, "is given twice, differently")
        renamed[name] = value
    return renamed


def given_values(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the contents given as `<tensor>_values`, or under the tensor's own name."""
    found = ((name, attributes.get(f"{name}_values", attributes.get(name))) for name in TENSORS)
    return {name: values for name, values in found if values is not None}


def given_ranges(ranges: Sequence[Any] | None) -> dict[str, tuple[float, ...]]:
    """Return the ranges of the floating-point tensors. One range alone stands for all."""
    if ranges and not any(isinstance(entry, tuple | list) for entry in ranges):
        ranges = [ranges] if any(entry is not None for entry in ranges) else []
    if ranges and len(ranges) == 1:
        ranges = list(ranges) * len(TENSORS)
    found = {}
    for name, entry in zip(TENSORS, ranges or (), strict=False):
        if name not in DEFAULT_RANGES or entry is None:
            continue
        holds = isinstance(entry, tuple | list) and len(entry) >= 2
        require(holds, name, f"its range must be (low, high), got {entry!r}")
        defaults = zip(entry, DEFAULT_RANGES[name], strict=False)
        bounds = (*(default if end is None else end for end, default in defaults), *entry[2:])
        holds = all(isinstance(end, Real) for end in bounds)
        holds = holds and not any(1e300 < abs(end) < float("inf") for end in bounds)
        require(holds, name, f"its range must hold numbers, got {entry!r}")
        found[name] = bounds
    return found


def check_stated_mode(call: Call, attributes: Mapping[str, Any]) -> None:
    stated = attributes.get("template_run_mode")
    holds = stated is None or str(stated).upper().removesuffix("_MODE") == call.mode
    require(holds, "template_run_mode", f"is {stated!r}, but the tensors select {call.mode}")
