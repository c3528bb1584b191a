"""Builds a balanced work schedule, as the metadata operator does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from sparse_mla_specs.scheduling.schedule import Block, CoreWork, Merge, Schedule
from sparse_mla_specs.scheduling.workload import Workload
from sparse_mla_specs.spec.call import Call, MetadataCall
from sparse_mla_specs.spec.chips import find_chip
from sparse_mla_specs.spec.geometry import Ints
from sparse_mla_specs.spec.validation import check_integer, check_structure

MAX_CORES = 4096


def metadata_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the metadata operator's arguments that go with the main operator's."""
    call = Call(**arguments)
    check_structure(call)
    derived = dict(vars(MetadataCall.of(call)))
    for operand in ("q", "ori_kv", "cmp_kv"):
        offsets, used = derived[f"cu_seqlens_{operand}"], derived[f"seqused_{operand}"]
        # Under BSND the operator takes the maximum for a stride, so it stays the S axis.
        if offsets is not None:
            derived[f"max_seqlen_{operand}"] = int(offsets.cpu().diff().max())
        elif used is not None and call.paged and operand != "q":
            derived[f"max_seqlen_{operand}"] = int(used.cpu().max())
    return derived


def sparse_flash_mla_metadata(
    num_heads_q: int,
    num_heads_kv: int,
    head_dim: int,
    *,
    chip: str = "950",
    cube_cores: int | None = None,
    vector_cores: int | None = None,
    split_rows: bool = False,
    **keywords: Any,
) -> Tensor:
    """Return a schedule whose busiest core has as few blocks as a contiguous split allows.

    Args:
        chip: "950", "a2", "a3" or a SoC name. It decides the block sizes.
        cube_cores: by default the chip's. With `vector_cores` it decides the tensor's size.
        vector_cores: by default twice `cube_cores`.
        split_rows: let cores share the keys of one query block, and add the merges.
        keywords: the metadata operator's own.
    """
    model = find_chip(chip)
    call = MetadataCall.given(
        num_heads_q=num_heads_q, num_heads_kv=num_heads_kv, head_dim=head_dim, **keywords
    )
    work = Workload(call, model)
    team = model.cores_per_block(num_heads_q)
    cube_cores = model.cube_cores if cube_cores is None else cube_cores
    check_integer("cube_cores", cube_cores, team, MAX_CORES)
    vector_cores = 2 * cube_cores if vector_cores is None else vector_cores
    check_integer("vector_cores", vector_cores, cube_cores, 2 * MAX_CORES)

    teams = cube_cores // team
    cuts = _even_cuts(work.total, teams) if split_rows else _row_cuts(work.offset, teams)
    bounds = [Block(0, 0, 0), *map(work.block, cuts[1:])]
    longest_loop = int(np.diff(cuts).max()) if team > 1 else 0
    cores = [
        CoreWork(start, end, slot, longest_loop)
        for (start, end), slot in zip(pairwise(bounds), _first_slots(bounds), strict=True)
        for _ in range(team)
    ]
    schedule = Schedule(tuple(cores), _merges(work, bounds, vector_cores))
    return schedule.encode(cube_cores, vector_cores)


def _even_cuts(total: int, cores: int) -> list[int]:
    cores = max(1, min(cores, total))
    return [total * core // cores for core in range(cores + 1)]


def _row_cuts(offsets: Ints, cores: int) -> list[int]:
    """Cut between query blocks only. Bisects for the smallest load that `cores` can keep to."""
    total = int(offsets[-1])

    def cuts_for(load: int) -> list[int]:
        cuts = [0]
        while len(cuts) == 1 or (cuts[-1] < total and len(cuts) <= cores):
            cuts.append(int(offsets[np.searchsorted(offsets, cuts[-1] + load, side="right") - 1]))
        return cuts

    low, high = 0, total
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cuts_for(middle)[-1] == total else (middle + 1, high)
    return cuts_for(low)


def _first_slots(bounds: list[Block]) -> list[int]:
    """A core leaves one partial result for each query block that it shares with another."""
    slots = [0]
    for start, end in pairwise(bounds):
        slots.append(slots[-1] + len({bound[:2] for bound in (start, end) if bound.key_block}))
    return slots[:-1]


def _merges(work: Workload, bounds: list[Block], vector_cores: int) -> tuple[Merge, ...]:
    cuts_inside = Counter(bound[:2] for bound in bounds if bound.key_block)
    merges, slot = [], 0
    for (sequence, query_block), cuts in cuts_inside.items():
        rows = int(work.tokens[work.row(sequence, query_block)]) * work.call.num_heads_q
        for first, end in pairwise(_even_cuts(rows, vector_cores // len(cuts_inside))):
            merges.append(Merge(sequence, query_block, slot, cuts + 1, first, end - first))
        slot += cuts + 1
    return tuple(merges)
