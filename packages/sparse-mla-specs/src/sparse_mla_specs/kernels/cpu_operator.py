"""Registers the tiled implementation under the operator's own schema."""

from __future__ import annotations

import functools

import torch

from sparse_mla_specs.kernels.tiled import tiled_sparse_flash_mla
from sparse_mla_specs.scheduling.metadata import sparse_flash_mla_metadata
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.signature import ATTRIBUTES, LENGTH_TENSORS, TENSORS

NAMESPACE = "cann_ops_transformer"
_METADATA_ATTRIBUTES = {
    "int": "batch_size max_seqlen_q max_seqlen_ori_kv max_seqlen_cmp_kv ori_topk cmp_topk "
    "cmp_ratio ori_mask_mode cmp_mask_mode ori_win_left ori_win_right",
    "str": "layout_q layout_kv",
    "bool": "has_ori_kv has_cmp_kv",
}


def _main_schema() -> str:
    parameters = [f"Tensor? {name}=None" for name in TENSORS[1:]]
    for name in ATTRIBUTES:
        default = getattr(Call, name)
        parameters.append(f"{type(default).__name__} {name}={default!r}")
    return f"sparse_flash_mla(Tensor q, *, {', '.join(parameters)}) -> (Tensor, Tensor)"


def _metadata_schema() -> str:
    parameters = [f"Tensor? {name}=None" for name in LENGTH_TENSORS]
    for kind, names in _METADATA_ATTRIBUTES.items():
        parameters += [f"{kind}? {name}=None" for name in names.split()]
    positional = "int num_heads_q, int num_heads_kv, int head_dim"
    return f"sparse_flash_mla_metadata({positional}, *, {', '.join(parameters)}) -> Tensor"


# The cache keeps the library, and with it the registrations, alive.
@functools.cache
def register_cpu_operator() -> torch.library.Library:
    """Make `torch.ops.cann_ops_transformer.sparse_flash_mla` and its metadata operator run on CPU.

    If the vendor's package is in use, import it first: its schemas and NPU kernels are kept.
    """
    library = torch.library.Library(NAMESPACE, "FRAGMENT")
    operators = getattr(torch.ops, NAMESPACE)
    if not hasattr(operators, "sparse_flash_mla"):
        library.define(_main_schema())
    library.impl("sparse_flash_mla", tiled_sparse_flash_mla, "CPU")
    # A call of the metadata operator may hold no tensor to dispatch on.
    key = "CPU"
    if not hasattr(operators, "sparse_flash_mla_metadata"):
        library.define(_metadata_schema())
        key = "CompositeExplicitAutograd"
    library.impl("sparse_flash_mla_metadata", sparse_flash_mla_metadata, key)
    return library
