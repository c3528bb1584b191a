"""What a TTK case says beside the operator's arguments. Shared by the plugin and `--cases`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch

from sparse_mla_specs.errors import require
from sparse_mla_specs.generation.inputs import DEFAULT_RANGES, Recipe
from sparse_mla_specs.generation.relations import related_samples, seeded_samples
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.signature import FROM_ACLNN, MODES, POOLS, TENSORS
from sparse_mla_specs.spec.validation import INT32_MAX, check_integer
from sparse_mla_specs.ttk.literals import parse_literal

_DTYPES = {
    "bfloat16": torch.bfloat16,
    "bf16": torch.bfloat16,
    "float16": torch.float16,
    "fp16": torch.float16,
    "float32": torch.float32,
    "fp32": torch.float32,
    "float": torch.float32,
    "int32": torch.int32,
    "int8": torch.int8,
    "float8_e4m3fn": torch.float8_e4m3fn,
}
_SWITCHES = dict.fromkeys(("true", "1", "1.0", "yes", "y"), True)
_SWITCHES |= dict.fromkeys(("false", "0", "0.0", "no", "n"), False)
# What the predecessor's tables call the modes.
_FORMER_MODES = {"CFA": "HCA", "SCFA": "CSA"}
_LONGEST = {"q": ("S1", "max_seqlen_q"), "ori_kv": ("S2", "max_seqlen_ori_kv")}
_LONGEST |= {"cmp_kv": ("S3", "max_seqlen_cmp_kv")}
RECIPE_ATTRIBUTES = {
    *(f"{pool}_kv_topk_mode" for pool in POOLS),
    *(f"{pool}_sparse_indices_mode" for pool in POOLS),
    *(f"{name}_datarange" for name in DEFAULT_RANGES),
    *(name for names in _LONGEST.values() for name in names),
    "actlen_mode",
    "random_seq",
}


def parse_dtype(text: object) -> torch.dtype:
    name = str(text).lower().removeprefix("torch.")
    if name not in _DTYPES:
        raise ValueError(f"must be one of {', '.join(_DTYPES)}, got {text!r:.60}")
    return _DTYPES[name]


def parse_switch(text: object) -> bool:
    if str(text).lower() not in _SWITCHES:
        raise ValueError(f"must be True or False, got {text!r:.60}")
    return _SWITCHES[str(text).lower()]


def parse_mode(text: object) -> str:
    name = str(text).upper().removesuffix("_MODE")
    if name not in (*MODES, *_FORMER_MODES):
        raise ValueError(f"must be one of {', '.join(MODES)}, got {text!r:.60}")
    return _FORMER_MODES.get(name, name)


def torch_names(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Rename aclnn's camelCase attributes."""
    renamed: dict[str, Any] = {}
    for key, value in attributes.items():
        name = FROM_ACLNN.get(key, key)
        require(name not in renamed or renamed[name] == value, name, "is given twice, differently")
        renamed[name] = value
    if isinstance(renamed.get("softmax_scale"), str):
        renamed["softmax_scale"] = parse_literal(renamed["softmax_scale"])
    return renamed


def given_values(attributes: Mapping[str, Any], names: Sequence[str] = TENSORS) -> dict[str, Any]:
    """Return the contents given as `<tensor>_values`, or under the tensor's own name."""
    found = ((name, attributes.get(f"{name}_values", attributes.get(name))) for name in names)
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


def read_recipe(attributes: Mapping[str, Any], ranges: Mapping[str, Sequence[float]]) -> Recipe:
    """Collect all that the attributes, with the batch columns among them, say about contents."""
    own_ranges = [attributes.get(f"{name}_datarange") for name in TENSORS]
    stated_ranges = given_ranges([_as_range(entry) for entry in own_ranges])
    topk_modes = {
        pool: _choice(attributes, f"{pool}_kv_topk_mode", "no", "fullK", "full", "random")
        for pool in POOLS
    }
    longest = {}
    for operand, names in _LONGEST.items():
        for name in names:
            if attributes.get(name):
                check_integer(name, attributes[name], 1, INT32_MAX)
                longest[operand] = attributes[name]
    is_full = _choice(attributes, "actlen_mode", "random", "full") == "full"
    seed = attributes.get("seed") or 0
    check_integer("seed", seed, -(2**64), 2**64)
    return Recipe(
        given_values(attributes),
        {**stated_ranges, **ranges},
        related=related_samples(attributes),
        seeded=seeded_samples(attributes),
        topk_modes={pool: mode for pool, mode in topk_modes.items() if mode != "no"},
        short_lists=[
            pool
            for pool in POOLS
            if _choice(attributes, f"{pool}_sparse_indices_mode", "full", "random") == "random"
        ],
        longest=longest,
        full_lengths=is_full and not parse_switch(attributes.get("random_seq") or False),
        seed=seed,
    )


def _as_range(entry: Any) -> Any:
    return parse_literal(entry) if isinstance(entry, str) else entry


def _choice(attributes: Mapping[str, Any], name: str, default: str, *others: str) -> str:
    stated = str(attributes.get(name) or default)
    choices = {choice.lower(): choice for choice in (default, *others)}
    rule = f"must be one of {', '.join(choices.values())}, got {stated!r:.60}"
    require(stated.lower() in choices, name, rule)
    return choices[stated.lower()]


def check_stated_mode(call: Call, attributes: Mapping[str, Any]) -> None:
    """Refuse an attribute that describes other tensors than the case has."""
    for name in ("template_run_mode", "template_mode"):
        stated = attributes.get(name)
        holds = stated is None or parse_mode(stated) == call.mode
        require(holds, name, f"is {stated!r}, but the tensors select {call.mode}")
    facts: dict[str, object] = {
        "B": call.batch,
        "N1": call.heads,
        "use_sinks": call.sinks is not None,
        "has_cmp_kv": call.cmp_kv is not None,
    }
    for number, pool in enumerate(call.pools, start=1):
        if call.paged:
            facts[f"block_size{number}"] = pool.kv.shape[1]
        if pool.indices is not None:
            slots = pool.indices.shape[-1]
            facts |= {
                "K1" if pool.name == "ori" else "K": slots,
                f"metadata_{pool.name}_topk": slots,
            }
    for name, fact in facts.items():
        stated = attributes.get(name)
        require(stated in (None, fact), name, f"is {stated!r:.60}, but the tensors give {fact}")
    for name in ("key_dtype", "value_dtype"):
        stated = attributes.get(name)
        holds = stated is None or parse_dtype(stated) == call.q.dtype
        require(holds, name, f"is {stated!r:.60}, but KV must have q's dtype")
    if parse_switch(attributes.get("S1EQS2") or False):
        values = given_values(attributes)
        queries, keys = (_stated_lengths(values, operand) for operand in ("q", "ori_kv"))
        rule = "needs seqused_q_values and seqused_ori_kv_values that are equal"
        require(queries is not None and queries == keys, "S1EQS2", rule)


def _stated_lengths(values: Mapping[str, Any], operand: str) -> list[int] | None:
    if f"seqused_{operand}" in values:
        return list(np.ravel(values[f"seqused_{operand}"]))
    offsets = values.get(f"cu_seqlens_{operand}")
    return None if offsets is None else list(np.diff(offsets))
