"""The arguments of one call of the operator, and of its metadata operator."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from torch import Tensor

from sparse_mla_specs.spec.signature import MODES, PAGED, PHYSICAL_INDICES, POOLS


class Pool(NamedTuple):
    """The arguments that describe one of the two KV pools."""

    name: str
    kv: Tensor
    indices: Tensor | None
    table: Tensor | None
    cu_seqlens: Tensor | None
    seqused: Tensor | None
    topk_length: Tensor | None
    mask: int
    physical: bool
    """The list holds offsets into the paged pool, not positions in the sequence."""


@dataclass(frozen=True, eq=False)
class Call:
    """The 28 arguments of `sparse_flash_mla`, with the schema's defaults."""

    q: Tensor
    ori_kv: Tensor | None = None
    cmp_kv: Tensor | None = None
    ori_sparse_indices: Tensor | None = None
    cmp_sparse_indices: Tensor | None = None
    ori_block_table: Tensor | None = None
    cmp_block_table: Tensor | None = None
    cu_seqlens_q: Tensor | None = None
    cu_seqlens_ori_kv: Tensor | None = None
    cu_seqlens_cmp_kv: Tensor | None = None
    seqused_q: Tensor | None = None
    seqused_ori_kv: Tensor | None = None
    seqused_cmp_kv: Tensor | None = None
    cmp_residual_kv: Tensor | None = None
    ori_topk_length: Tensor | None = None
    cmp_topk_length: Tensor | None = None
    sinks: Tensor | None = None
    metadata: Tensor | None = None
    softmax_scale: float = 1.0
    cmp_ratio: int = 1
    ori_mask_mode: int = 0
    cmp_mask_mode: int = 0
    ori_win_left: int = -1
    ori_win_right: int = -1
    layout_q: str = "BSND"
    layout_kv: str = "BSND"
    topk_value_mode: int = 1
    return_softmax_lse: bool = False

    @property
    def heads(self) -> int:
        return self.q.shape[-2]

    @property
    def paged(self) -> bool:
        return self.layout_kv == PAGED

    @property
    def batch(self) -> int:
        return self.q.shape[0] if self.cu_seqlens_q is None else len(self.cu_seqlens_q) - 1

    @property
    def lse_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:-3], 1, *self.q.shape[-3:-1])

    @property
    def mode(self) -> str | None:
        """The mode that the tensors present select, if they select one."""
        deciding = (self.ori_sparse_indices, self.cmp_kv, self.cmp_sparse_indices)
        present = tuple(tensor is not None for tensor in deciding)
        return next((mode for mode, wanted in MODES.items() if wanted == present), None)

    @property
    def pools(self) -> list[Pool]:
        """The pools that are present, ori first."""
        return [self._pool(name) for name in POOLS if getattr(self, f"{name}_kv") is not None]

    def _pool(self, name: str) -> Pool:
        indices = getattr(self, f"{name}_sparse_indices")
        physical = self.paged and self.topk_value_mode == PHYSICAL_INDICES
        return Pool(
            name=name,
            kv=getattr(self, f"{name}_kv"),
            indices=indices,
            table=getattr(self, f"{name}_block_table"),
            cu_seqlens=getattr(self, f"cu_seqlens_{name}_kv"),
            seqused=getattr(self, f"seqused_{name}_kv"),
            topk_length=getattr(self, f"{name}_topk_length"),
            mask=getattr(self, f"{name}_mask_mode"),
            physical=physical and indices is not None,
        )

    def capacity(self, pool: Pool) -> int:
        """Return the most keys that one sequence can hold in a pool."""
        if not self.paged:
            return pool.kv.shape[-3]
        pages = pool.kv.shape[0] if pool.table is None else pool.table.shape[1]
        return pages * pool.kv.shape[1]


@dataclass(frozen=True, eq=False)
class MetadataCall:
    """The arguments of `sparse_flash_mla_metadata`, with the values that None stands for."""

    num_heads_q: int
    num_heads_kv: int
    head_dim: int
    cu_seqlens_q: Tensor | None = None
    cu_seqlens_ori_kv: Tensor | None = None
    cu_seqlens_cmp_kv: Tensor | None = None
    seqused_q: Tensor | None = None
    seqused_ori_kv: Tensor | None = None
    seqused_cmp_kv: Tensor | None = None
    cmp_residual_kv: Tensor | None = None
    ori_topk_length: Tensor | None = None
    cmp_topk_length: Tensor | None = None
    batch_size: int = 0
    max_seqlen_q: int = 0
    max_seqlen_ori_kv: int = 0
    max_seqlen_cmp_kv: int = 0
    ori_topk: int = 0
    cmp_topk: int = 0
    cmp_ratio: int = 1
    ori_mask_mode: int = 0
    cmp_mask_mode: int = 0
    ori_win_left: int = -1
    ori_win_right: int = -1
    layout_q: str = "BSND"
    layout_kv: str = "BSND"
    has_ori_kv: bool = True
    has_cmp_kv: bool = True

    @classmethod
    def of(cls, call: Call) -> MetadataCall:
        """Derive them from a main call. Each `max_seqlen_*` is what the storage can hold."""
        shared = {f.name: getattr(call, f.name) for f in fields(cls) if hasattr(call, f.name)}
        for pool in call.pools:
            shared[f"max_seqlen_{pool.name}_kv"] = call.capacity(pool)
            shared[f"{pool.name}_topk"] = 0 if pool.indices is None else pool.indices.shape[-1]
        return cls(
            num_heads_q=call.heads,
            num_heads_kv=1,
            head_dim=call.q.shape[-1],
            batch_size=call.batch,
            max_seqlen_q=call.q.shape[-3],
            has_cmp_kv=call.cmp_kv is not None,
            **shared,
        )

    @classmethod
    def given(cls, **arguments: Any) -> MetadataCall:
        return cls(**{name: value for name, value in arguments.items() if value is not None})

    @property
    def batch(self) -> int:
        if self.cu_seqlens_q is not None:
            return len(self.cu_seqlens_q) - 1
        return self.batch_size if self.seqused_q is None else len(self.seqused_q)

    @property
    def pool_names(self) -> list[str]:
        return [name for name in POOLS if getattr(self, f"has_{name}_kv")]
