"""Adapts `sparse_attn_sharedkv`, the predecessor with which vllm-ascend serves DeepSeek-V4.

It has one KV length for each sequence, and derives the compressed length and the residual from it.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.scheduling.metadata import metadata_arguments
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.chips import Rule
from sparse_mla_specs.spec.geometry import Geometry
from sparse_mla_specs.spec.signature import CAUSAL, NO_MASK, PAGED

NAME = "sparse_attn_sharedkv"
PAGED_LAYOUT = "PA_ND"

# From its README and tiling checks in vllm-ascend. The rules of Atlas A2 and A3 apply as well.
RULES: tuple[Rule, ...] = (
    ("the mode must be SWA, HCA or CSA", lambda call: call.ori_sparse_indices is None),
    ("KV must be paged", lambda call: call.paged),
    ("the number of heads must be a multiple of 4", lambda call: call.heads % 4 == 0),
)
_UNCHANGED = (
    "q",
    "ori_kv",
    "cmp_kv",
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
    if keywords.get("cmp_kv") is None:
        return arguments | {"cmp_mask_mode": NO_MASK}
    ratio = keywords["cmp_ratio"]
    derived = {"seqused_cmp_kv": seqused_kv // ratio, "cmp_residual_kv": seqused_kv % ratio}
    return arguments | derived


def adapt(operator: Callable[..., Any]) -> Callable[..., Any]:
    """Give a function with this operator's signature that of `sparse_flash_mla`."""

    def adapted(q: Tensor, **keywords: Any) -> Any:
        translated = to_sharedkv({"q": q, **keywords})
        return operator(translated.pop("q"), **translated)

    return adapted


def load_operator() -> Callable[..., Any]:
    if not hasattr(torch.ops._C_ascend, f"npu_{NAME}"):
        importlib.import_module("vllm_ascend.utils").enable_custom_op()
    operator: Callable[..., Any] = torch.ops._C_ascend.npu_sparse_attn_sharedkv
    return operator


def schedule(arguments: Mapping[str, Any], device: torch.device) -> Tensor:
    """Run its metadata operator, for the arguments of `sparse_flash_mla`."""
    wanted = metadata_arguments(arguments)
    offsets = wanted["cu_seqlens_q"]
    unchanged = ("batch_size", "max_seqlen_q", "cmp_topk", "cmp_ratio", "ori_mask_mode")
    unchanged_too = ("ori_win_left", "ori_win_right", "layout_q", "has_ori_kv", "has_cmp_kv")
    metadata: Tensor = torch.ops._C_ascend.npu_sparse_attn_sharedkv_metadata(
        wanted["num_heads_q"],
        wanted["num_heads_kv"],
        wanted["head_dim"],
        cu_seqlens_q=None if offsets is None else offsets.to(device),
        seqused_kv=wanted["seqused_ori_kv"].to(device),
        max_seqlen_kv=wanted["max_seqlen_ori_kv"],
        cmp_mask_mode=CAUSAL,
        layout_kv=PAGED_LAYOUT,
        device=str(device),
        **{name: wanted[name] for name in (*unchanged, *unchanged_too)},
    )
    return metadata
