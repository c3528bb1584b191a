"""Adapts `sparse_attn_sharedkv`, the predecessor with which vllm-ascend serves DeepSeek-V4.

It has one KV length for each sequence, and derives the compressed length and the residual from it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.scheduling.metadata import metadata_arguments
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.chips import Chip, Rule, first_broken
from sparse_mla_specs.spec.geometry import Geometry
from sparse_mla_specs.spec.signature import (
    CAUSAL,
    NO_MASK,
    OLDEST_RELEASE,
    PAGED,
    PHYSICAL_INDICES,
    WINDOW,
)
from sparse_mla_specs.spec.validation import check_integer

NAME = "sparse_attn_sharedkv"
PAGED_LAYOUT = "PA_ND"


def _is_draft_step(call: Call) -> bool:
    return (
        call.mode == "ORI_SPARSE"
        and call.pools[0].physical
        and (call.ori_mask_mode, call.layout_q) == (WINDOW, "TND")
        and call.ori_topk_length is None
    )


# From its README and tiling checks in vllm-ascend.
RULES: tuple[Rule, ...] = (
    (
        "an ori list must hold pool rows, under mask 4 and TND, without cmp_kv or a top-k length",
        lambda call: call.ori_sparse_indices is None or _is_draft_step(call),
    ),
    (
        "an ori list must have a multiple of 128 slots, up to 2048",
        lambda call: (
            call.ori_sparse_indices is None
            or call.ori_sparse_indices.shape[-1] in range(128, 2049, 128)
        ),
    ),
    ("KV must be paged", lambda call: call.paged),
    ("the number of heads must be a multiple of 4", lambda call: call.heads % 4 == 0),
)
_UNCHANGED = (
    "q",
    "ori_kv",
    "cmp_kv",
    "ori_sparse_indices",
    "cmp_sparse_indices",
    "ori_block_table",
    "cmp_block_table",
    "cu_seqlens_q",
    "sinks",
    "metadata",
    "softmax_scale",
    "cmp_ratio",
    "ori_mask_mode",
    "ori_win_left",
    "ori_win_right",
    "layout_q",
    "return_softmax_lse",
)
_UNCHANGED_FOR_METADATA = (
    "num_heads_q",
    "num_heads_kv",
    "head_dim",
    "cu_seqlens_q",
    "batch_size",
    "max_seqlen_q",
    "cmp_topk",
    "cmp_ratio",
    "ori_mask_mode",
    "ori_win_left",
    "ori_win_right",
    "layout_q",
    "has_ori_kv",
    "has_cmp_kv",
)


def broken_rule(call: Call, chip: Chip) -> str | None:
    """The chip's rules apply as well, except to a draft step, which only this operator has."""
    if rule := first_broken(RULES, call):
        return f"{NAME}: {rule}"
    return None if _is_draft_step(call) else chip.broken_rule(call, OLDEST_RELEASE)


def inexpressible_lengths(call: Call) -> str | None:
    """Return why the call's lengths cannot be passed to this operator, if they cannot."""
    if len(Geometry.of(call).token) != call.q.shape[:-2].numel():
        return f"{NAME} takes no seqused_q, so q cannot have padding"
    if call.seqused_cmp_kv is not None and call.cmp_residual_kv is not None:
        assert call.seqused_ori_kv is not None
        restored = call.seqused_cmp_kv * call.cmp_ratio + call.cmp_residual_kv
        if not torch.equal(restored, call.seqused_ori_kv):
            return f"{NAME} derives the cmp length from the ori length"
    return None


def to_sharedkv(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Translate the arguments of `sparse_flash_mla`."""
    call = Call(**arguments)
    kept = {name: getattr(call, name) for name in _UNCHANGED if getattr(call, name) is not None}
    return kept | {
        "seqused_kv": call.seqused_ori_kv,
        "cmp_mask_mode": CAUSAL,
        "layout_kv": PAGED_LAYOUT,
    }


def from_sharedkv(seqused_kv: Tensor, **keywords: Any) -> dict[str, Any]:
    """Translate back, so that the tiled kernel can stand for this operator."""
    arguments = keywords | {"seqused_ori_kv": seqused_kv, "layout_kv": PAGED}
    if keywords.get("ori_sparse_indices") is not None:
        arguments["topk_value_mode"] = PHYSICAL_INDICES
    if keywords.get("cmp_kv") is None:
        return arguments | {"cmp_mask_mode": NO_MASK}
    ratio = keywords.get("cmp_ratio", 0)
    check_integer("cmp_ratio", ratio, 1, 128)
    derived = {"seqused_cmp_kv": seqused_kv // ratio, "cmp_residual_kv": seqused_kv % ratio}
    return arguments | derived


def adapt(operator: Callable[..., Any]) -> Callable[..., Any]:
    """Give a function with this operator's signature that of `sparse_flash_mla`."""

    def adapted(q: Tensor, **keywords: Any) -> Any:
        translated = to_sharedkv({"q": q, **keywords})
        return operator(translated.pop("q"), **translated)

    return adapted


def metadata_keywords(arguments: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """Return its metadata operator's keywords, for the arguments of `sparse_flash_mla`."""
    wanted = metadata_arguments(arguments)
    return {name: wanted[name] for name in _UNCHANGED_FOR_METADATA} | {
        "seqused_kv": wanted["seqused_ori_kv"],
        "max_seqlen_kv": wanted["max_seqlen_ori_kv"],
        "cmp_mask_mode": CAUSAL,
        "layout_kv": PAGED_LAYOUT,
        "device": str(device),
    }
