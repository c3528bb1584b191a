"""Checks that a metadata tensor covers every block exactly once."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from torch import Tensor

from sparse_mla_specs.errors import ScheduleError
from sparse_mla_specs.scheduling.metadata import MAX_CORES
from sparse_mla_specs.scheduling.schedule import (
    FIXED_CUBE_RECORDS,
    Block,
    CoreWork,
    Merge,
    Schedule,
)
from sparse_mla_specs.scheduling.workload import Workload
from sparse_mla_specs.spec.call import MetadataCall
from sparse_mla_specs.spec.chips import find_chip
from sparse_mla_specs.spec.geometry import Ints
from sparse_mla_specs.spec.validation import check_integer


def check_metadata(
    metadata: Tensor,
    *,
    chip: str = "950",
    cube_cores: int | None = None,
    vector_cores: int | None = None,
    **arguments: Any,
) -> Schedule:
    """Return the schedule in `metadata`, or raise ScheduleError naming the core and the block.

    `arguments` are those that the metadata operator got; the other keywords are as for
    `sparse_flash_mla_metadata`. The vector records may follow `cube_cores` cube records, or the
    36 or 80 that some releases keep.
    """
    model = find_chip(chip)
    work = Workload(MetadataCall.given(**arguments), model)
    cubes = model.cube_cores if cube_cores is None else cube_cores
    check_integer("cube_cores", cubes, 1, MAX_CORES)
    vectors = 2 * cubes if vector_cores is None else vector_cores
    check_integer("vector_cores", vectors, 1, 2 * MAX_CORES)
    problems = []
    for records in sorted({cubes, *(max(cubes, fixed) for fixed in FIXED_CUBE_RECORDS)}):
        try:
            schedule = Schedule.decode(metadata, records, vectors)
            if len(schedule.cores) > cubes:
                raise ScheduleError(f"{len(schedule.cores)} cube cores are enabled, of {cubes}")
            _check_schedule(schedule, work)
        except ScheduleError as problem:
            problems.append(problem)
        else:
            return schedule
    raise problems[0]


def _check_schedule(schedule: Schedule, work: Workload) -> None:
    if not schedule.cores:
        raise ScheduleError("no cube core is enabled")
    team = work.chip.cores_per_block(work.call.num_heads_q)
    if team > 1:
        _check_pairs(schedule.cores)
    most_key_blocks = work.most_key_blocks()
    reached, done = Block(0, 0, 0), 0
    for number in range(0, len(schedule.cores), team):
        core = schedule.cores[number]
        if core.start != reached:
            effect = "no core has" if core.start > reached else "two cores have"
            raise ScheduleError(
                f"cube core {number} starts at {core.start} instead of {reached}: "
                f"{effect} the blocks between"
            )
        if core.end < core.start:
            raise ScheduleError(f"cube core {number} ends at {core.end}, before {core.start}")
        if not _exists(core.end, work, most_key_blocks):
            raise ScheduleError(f"cube core {number} ends at {core.end}, outside the work")
        reached, done = core.end, _blocks_before(core.end, work)
    if done < work.total:
        raise ScheduleError(
            f"the last cube core ends at {reached}: no core has "
            f"{work.total - done} of {work.total} blocks, from {work.block(done)}"
        )
    _check_merges(schedule.cores[::team], schedule.merges, work)


def _check_pairs(cores: tuple[CoreWork, ...]) -> None:
    for first in range(0, len(cores), 2):
        if cores[first + 1 : first + 2] != (cores[first],):
            raise ScheduleError(
                f"cube cores {first} and {first + 1} differ, but share the heads of the same blocks"
            )


def _exists(end: Block, work: Workload, key_blocks: Ints) -> bool:
    if min(end) < 0 or end.sequence >= work.call.batch:
        return end == (work.call.batch, 0, 0)
    if end.query_block >= work.query_blocks(end.sequence):
        return end[1:] == (work.query_blocks(end.sequence), 0)
    return bool(end.key_block <= key_blocks[work.row(*end[:2])])


def _blocks_before(end: Block, work: Workload) -> int:
    row = work.row(*end[:2])
    within = min(end.key_block, int(work.key_blocks[row])) if end.key_block else 0
    return int(work.offset[row]) + within


def _check_merges(cores: tuple[CoreWork, ...], merges: tuple[Merge, ...], work: Workload) -> None:
    cuts = {core.end for core in cores if core.end.key_block}
    inner_cuts = Counter(
        cut[:2] for cut in cuts if cut.key_block < work.key_blocks[work.row(*cut[:2])]
    )
    shares: dict[tuple[int, int], list[Merge]] = defaultdict(list)
    for number, merge in enumerate(merges):
        if all(cut[:2] != merge[:2] for cut in cuts):
            raise ScheduleError(f"vector core {number} merges {merge[:2]}, which is not split")
        shares[merge[:2]].append(merge)
    for block in sorted(inner_cuts.keys() - shares.keys()):
        raise ScheduleError(f"query block {block} is split, but no vector core merges it")

    free_slot = 0
    for block, share in sorted(shares.items()):
        slot, parts = share[0].first_slot, share[0].parts
        if any((merge.first_slot, merge.parts) != (slot, parts) for merge in share):
            raise ScheduleError(f"the vector cores of query block {block} disagree on its slots")
        # In batch-consistency mode a core may leave several parts, so more is not an error.
        if parts <= inner_cuts[block]:
            sharing = inner_cuts[block] + 1
            raise ScheduleError(
                f"{sharing} cores share query block {block}, but {parts} are merged"
            )
        if slot < free_slot:
            raise ScheduleError(
                f"query block {block} uses workspace slot {slot}, which is not free"
            )
        free_slot = slot + parts
        spans = sorted((merge.first_row, merge.first_row + merge.rows) for merge in share)
        rows = int(work.tokens[work.row(*block)]) * work.call.num_heads_q
        starts, ends = zip(*spans, strict=True)
        if (*starts, rows) != (0, *ends):
            raise ScheduleError(f"query block {block} has {rows} rows, but rows {spans} are merged")
