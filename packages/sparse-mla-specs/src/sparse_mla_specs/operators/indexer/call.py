"""The indexer's arguments, and what makes them valid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import require
from sparse_mla_specs.operators.checks import check_tensor
from sparse_mla_specs.spec.geometry import Ints, check_within, integers
from sparse_mla_specs.spec.signature import CAUSAL, NO_MASK
from sparse_mla_specs.spec.validation import check_integer

INDEX_DIM = 128
MAX_SPARSE_COUNT = 2048
UNLIMITED = 2**63 - 1
SCALE_DTYPES = {torch.int8: torch.float16, torch.float8_e4m3fn: torch.float32}
_ONLY = {
    "query_quant_mode": 0,
    "key_quant_mode": 0,
    "layout_key": "PA_BSND",
    "pre_tokens": UNLIMITED,
    "next_tokens": UNLIMITED,
    "return_value": False,
}


class Request(NamedTuple):
    """One sequence of the batch."""

    first_token: int
    visible: Ints
    """For each query, the number of keys that it sees."""
    pages: Ints


@dataclass(frozen=True, eq=False)
class IndexerCall:
    query: Tensor
    key: Tensor
    weights: Tensor
    query_dequant_scale: Tensor
    key_dequant_scale: Tensor
    query_quant_mode: int = 0
    key_quant_mode: int = 0
    actual_seq_lengths_query: Tensor | None = None
    """Under TND, where each sequence ends."""
    actual_seq_lengths_key: Tensor | None = None
    """In tokens, before compression."""
    block_table: Tensor | None = None
    metadata: Tensor | None = None
    layout_query: str = "BSND"
    layout_key: str = "PA_BSND"
    sparse_count: int = MAX_SPARSE_COUNT
    sparse_mode: int = CAUSAL
    pre_tokens: int = UNLIMITED
    next_tokens: int = UNLIMITED
    cmp_ratio: int = 1
    return_value: bool = False

    def __post_init__(self) -> None:
        for name, only in _ONLY.items():
            given = getattr(self, name)
            require(given == only, name, f"must be {only!r}, got {given!r}")
        require(self.layout_query in ("BSND", "TND"), "layout_query", "must be 'BSND' or 'TND'")
        require(self.sparse_mode in (NO_MASK, CAUSAL), "sparse_mode", "must be 0 or 3")
        check_integer("sparse_count", self.sparse_count, 1, MAX_SPARSE_COUNT)
        check_integer("cmp_ratio", self.cmp_ratio, 1, 128)

        packed = self.layout_query == "TND"
        tokens = ("T",) if packed else ("B", "S")
        check_tensor("query", self.query, tuple(SCALE_DTYPES), *tokens, "N", INDEX_DIM)
        check_tensor("key", self.key, (self.query.dtype,), "pages", "page_size", 1, INDEX_DIM)
        scales = (SCALE_DTYPES[self.query.dtype],)
        for name in ("weights", "query_dequant_scale"):
            check_tensor(name, getattr(self, name), scales, *self.query.shape[:-1])
        check_tensor("key_dequant_scale", self.key_dequant_scale, scales, *self.key.shape[:-1])
        int32 = (torch.int32,)
        check_tensor(
            "block_table", self.block_table, int32, "B" if packed else len(self.query), "M"
        )
        check_tensor("actual_seq_lengths_key", self.actual_seq_lengths_key, int32, self.batch)
        if packed or self.actual_seq_lengths_query is not None:
            lengths = self.actual_seq_lengths_query
            check_tensor("actual_seq_lengths_query", lengths, int32, self.batch)

    @property
    def batch(self) -> int:
        assert self.block_table is not None
        return len(self.block_table)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*self.query.shape[:-2], 1, self.sparse_count)

    def query_extents(self) -> tuple[Ints, Ints]:
        """Return each sequence's first token and its number of queries."""
        name, given = "actual_seq_lengths_query", self.actual_seq_lengths_query
        if self.layout_query == "TND":
            assert given is not None
            ends = integers(given)
            lengths = np.diff(ends, prepend=0)
            rule = f"must rise to query's {len(self.query)} rows"
            require(lengths.min() >= 0 and ends[-1] == len(self.query), name, rule)
            return ends - lengths, lengths
        room = self.query.shape[1]
        lengths = np.full(self.batch, room) if given is None else integers(given)
        check_within(name, lengths, room, "within the S axis")
        return np.arange(self.batch) * room, lengths

    def requests(self) -> list[Request]:
        """Also checks the contents of the lengths and the block table."""
        assert self.actual_seq_lengths_key is not None
        assert self.block_table is not None
        tokens, table = integers(self.actual_seq_lengths_key), integers(self.block_table)
        pool_pages, page_size = self.key.shape[:2]
        most = (table.shape[1] * page_size + 1) * self.cmp_ratio - 1
        check_within("actual_seq_lengths_key", tokens, most, "within the block table")
        requests = []
        for first, queries, length, row in zip(*self.query_extents(), tokens, table, strict=True):
            seen = np.full(queries, length)
            if self.sparse_mode == CAUSAL:
                seen = (length - queries + 1 + np.arange(queries)).clip(min=0)
            pages = row[: -(-(length // self.cmp_ratio) // page_size)]
            check_within("block_table", pages, pool_pages - 1, "a page id")
            requests.append(Request(int(first), seen // self.cmp_ratio, pages))
        return requests
