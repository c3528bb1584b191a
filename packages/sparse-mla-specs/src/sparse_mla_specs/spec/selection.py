"""Which stored rows each query attends to: index lists, page tables and strides."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sparse_mla_specs.errors import ArgumentError
from sparse_mla_specs.spec.call import Call, Pool
from sparse_mla_specs.spec.geometry import Geometry, Ints, integers
from sparse_mla_specs.spec.validation import check_on_host, check_structure

_LIST_SLOTS_AT_ONCE = 2**18


class Rows:
    """A q or KV tensor as one axis of rows, whatever its strides, without a copy."""

    def __init__(self, tensor: Tensor) -> None:
        tensor = tensor.detach()
        if tensor.ndim == 3:
            tensor = tensor.unsqueeze(0)
        outer, self._inner = tensor.shape[:2]
        unit = math.gcd(*tensor.stride()[:2]) or 1
        self._steps = tensor.stride(0) // unit, tensor.stride(1) // unit
        count = (outer - 1) * self._steps[0] + (self._inner - 1) * self._steps[1] + 1
        self.view = tensor.as_strided((count, *tensor.shape[2:]), (unit, *tensor.stride()[2:]))

    def address(self, rows: Ints) -> Ints:
        """Map row numbers, counted through the leading axes, to indices of `view`."""
        if self._steps == (self._inner, 1):
            return rows
        outer, inner = np.divmod(rows, self._inner)
        addresses: Ints = outer * self._steps[0] + inner * self._steps[1]
        return addresses


class Keys:
    """The keys of one pool. Queries are named by their place in the geometry."""

    def __init__(self, pool: Pool, geometry: Geometry) -> None:
        self.pool = pool
        self.geometry = geometry
        self.reach = geometry.reach[pool.name]
        self.storage = Rows(pool.kv)
        self._table = None if pool.table is None else integers(pool.table)
        self._page_size = pool.kv.shape[1]
        self._lists = None
        if pool.indices is not None:
            self._lists = pool.indices.numpy().reshape(-1, pool.indices.shape[-1])

    def rows(self, sequence: Ints | int, positions: Ints) -> Ints:
        """Return the pool's row numbers for positions within sequences."""
        if self._table is None:
            rows: Ints = self.reach.extents.start[sequence] + positions
            return rows
        page, offset = np.divmod(positions, self._page_size)
        page_ids: Ints = self._table[sequence, page]
        return page_ids * self._page_size + offset

    def spans(self, queries: Ints, width: int, tile: int) -> Iterator[tuple[Ints, Ints]]:
        """Yield the queries' rows in reading order, and how many of each query's are real.

        A span is whole tiles, `width` rows at most, or the last, short tile. Padding is row 0.
        """
        if self._lists is None:
            listed, counts = None, self.reach.slots[queries]
        else:
            listed, counts = self._listed(queries)
        sequence = self.geometry.sequence[queries, None]
        start, end = 0, int(counts.max())
        while start < end:
            stop = start + (min(width, (end - start) // tile * tile) or end - start)
            slot = np.arange(start, stop)
            real = slot < counts[:, None]
            entries = self.reach.lo[queries, None] + slot if listed is None else listed[:, slot]
            entries = np.where(real, entries, 0)
            rows = entries if self.pool.physical else self.rows(sequence, entries)
            yield np.where(real, rows, 0), np.clip(counts - start, 0, stop - start)
            start = stop

    def rows_read(self) -> Ints:
        """Return every row that some query reads, in order."""
        read = np.zeros(self.pool.kv.shape[:-2].numel(), bool)
        for sequence, entries in self._entries_read():
            read[entries if self.pool.physical else self.rows(sequence, entries)] = True
        return np.flatnonzero(read)

    def check(self, lenient: bool) -> None:
        """Raise ArgumentError for a list entry or a page id that points nowhere."""
        if self._lists is not None:
            for queries in self._batches():
                self._check_lists(queries, lenient)
        if self._table is not None and not self.pool.physical:
            self._check_table(self._table)

    def _batches(self) -> Iterator[Ints]:
        total = len(self.geometry.token)
        step = max(1, _LIST_SLOTS_AT_ONCE // int(self.reach.slots.max(initial=1)))
        for start in range(0, total, step):
            yield np.arange(start, min(start + step, total))

    def _slots(self, queries: Ints) -> tuple[Ints, NDArray[np.bool_], NDArray[np.bool_]]:
        """Return the lists, the slots in use, and those of them before the first -1."""
        assert self._lists is not None
        slots = self.reach.slots[queries, None]
        lists = self._lists[self.geometry.token[queries], : slots.max()].astype(np.int64)
        in_use = np.arange(lists.shape[1]) < slots
        return lists, in_use, np.logical_and.accumulate(in_use & (lists != -1), axis=1)

    def _listed(self, queries: Ints) -> tuple[Ints, Ints]:
        """Return the entries that count, packed to the left, and their numbers."""
        lists, _, read = self._slots(queries)
        if self.pool.physical:
            kept = read & (lists >= 0) & (lists < self.pool.kv.shape[:2].numel())
        else:
            lo, hi = self.reach.lo[queries, None], self.reach.hi[queries, None]
            kept = read & (lists >= lo) & (lists < hi)
        if (kept != read).any():
            lists = np.take_along_axis(lists, np.argsort(~kept, axis=1, kind="stable"), axis=1)
        return lists, kept.sum(axis=1)

    def _entries_read(self) -> Iterator[tuple[Ints, Ints]]:
        """Yield sequences and, entry for entry, the positions in them that are read."""
        geometry = self.geometry
        if self._lists is not None:
            for queries in self._batches():
                lists, counts = self._listed(queries)
                real = np.arange(lists.shape[1]) < counts[:, None]
                yield np.repeat(geometry.sequence[queries], counts), lists[real]
            return
        # Ranges move by at most one key from query to query, so their union has no gap.
        for sequence in np.flatnonzero(geometry.queries.length):
            first = geometry.first[sequence]
            last = first + geometry.queries.length[sequence] - 1
            positions = np.arange(self.reach.lo[first], self.reach.hi[last])
            yield np.full_like(positions, sequence), positions

    def _check_lists(self, queries: Ints, lenient: bool) -> None:
        if lenient:
            return
        lists, in_use, read = self._slots(queries)
        sequence = self.geometry.sequence[queries]
        limit, within = self.reach.extents.length[sequence], "a position in the sequence"
        if self.pool.physical:
            limit = np.full_like(limit, self.pool.kv.shape[:2].numel())
            within = "a row of the pool"
        outside = read & ((lists < 0) | (lists >= limit[:, None]))
        wrong = outside | (in_use & ~read & (lists != -1))
        if not wrong.any():
            return
        row, slot = np.argwhere(wrong)[0]
        rule = "follows a -1, and lists must be packed to the left"
        if outside[row, slot]:
            rule = f"must be -1 or {within}, in [0, {limit[row]})"
        place = f"batch {sequence[row]}, token {self.geometry.index[queries[row]]}, slot {slot}"
        raise ArgumentError(
            f"{self.pool.name}_sparse_indices", f"{place} holds {lists[row, slot]}, but {rule}"
        )

    def _check_table(self, table: Ints) -> None:
        pages = self.pool.kv.shape[0]
        owned = np.arange(table.shape[1]) * self._page_size < self.reach.extents.length[:, None]
        wrong = owned & ((table < -1) | (table >= pages))
        # A page that no query reads may be -1: servers free the pages behind the window.
        absent = owned & (table == -1)
        if absent.any():
            for sequence, positions in self._entries_read():
                read = sequence, positions // self._page_size
                wrong[read] |= absent[read]
        if wrong.any():
            sequence, page = np.argwhere(wrong)[0]
            raise ArgumentError(
                f"{self.pool.name}_block_table",
                f"entry [{sequence}, {page}] is {table[sequence, page]}, "
                f"but must be a page id, in [0, {pages})",
            )


def select_keys(call: Call, lenient_indices: bool = False) -> tuple[Geometry, list[Keys]]:
    """Check the whole call, contents included, and return the keys of each pool."""
    check_structure(call)
    check_on_host(call)
    geometry = Geometry.of(call)
    pools = [Keys(pool, geometry) for pool in call.pools]
    for keys in pools:
        keys.check(lenient_indices)
    return geometry, pools
