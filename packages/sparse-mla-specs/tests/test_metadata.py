from itertools import combinations, pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparse_mla_specs import (
    ArgumentError,
    ScheduleError,
    check_metadata,
    make_case,
    metadata_arguments,
    sparse_flash_mla_metadata,
    tiled_sparse_flash_mla,
)
from sparse_mla_specs.scheduling.schedule import Schedule

INPUTS = make_case("m", "CSA", [3, 0, 2], [3000, 5, 900], heads=4).inputs()
WANTED = metadata_arguments(INPUTS)
VECTORS = 4 * 9


def built(**options):
    return sparse_flash_mla_metadata(**WANTED, cube_cores=4, **options)


def decode_only(blocks):
    """One query for each sequence, with this many key blocks."""
    lengths = torch.tensor(blocks, dtype=torch.int32) * 128
    heads = {"num_heads_q": 8, "num_heads_kv": 1, "head_dim": 512, "has_cmp_kv": False}
    return heads | {"batch_size": len(blocks), "max_seqlen_q": 1, "seqused_ori_kv": lengths}


@given(st.lists(st.integers(0, 9), min_size=1, max_size=7), st.integers(1, 4), st.booleans())
def test_busiest_core_has_the_least_possible(blocks, cores, split_rows):
    wanted = decode_only(blocks) | {"cube_cores": cores}
    schedule = check_metadata(sparse_flash_mla_metadata(**wanted, split_rows=split_rows), **wanted)
    ends = [sum(blocks[: core.end.sequence]) + core.end.key_block for core in schedule.cores]
    best = min(
        max(sum(blocks[start:stop]) for start, stop in pairwise((0, *cuts, len(blocks))))
        for cuts in combinations(range(len(blocks) + 1), min(cores - 1, len(blocks)))
    )
    busiest = max(stop - start for start, stop in pairwise([0, *ends]))
    assert busiest == (-(-sum(blocks) // cores) if split_rows else best)


def test_words_are_where_the_kernel_reads_them():
    words = sparse_flash_mla_metadata(**decode_only([2]), split_rows=True).tolist()
    assert words[:19] == [1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0, 0]
    assert words[324:340] == [1, 0, 0, 0, 2, 0, 1, 0, 1, 0, 0, 0, 2, 1, 1, 0]


@pytest.mark.parametrize(("cores", "size"), [(1, 1024), (40, 1024), (41, 2048), (128, 4096)])
def test_size_follows_the_core_count(cores, size):
    assert sparse_flash_mla_metadata(**WANTED, cube_cores=cores).shape == (size,)


def test_fixed_layout_with_an_unwritten_tail_is_accepted():
    wanted = decode_only([8, 3]) | {"cube_cores": 4}
    compact = sparse_flash_mla_metadata(**wanted, split_rows=True)
    fixed = torch.zeros(1024, dtype=torch.int32)
    fixed[:VECTORS], fixed[324:388], fixed[900:] = compact[:VECTORS], compact[VECTORS:100], -77
    schedule = check_metadata(fixed, **wanted)
    assert schedule.merges
    assert schedule == check_metadata(compact, **wanted)


def test_rows_without_work_need_no_core():
    metadata = sparse_flash_mla_metadata(**decode_only([3, 0, 0]))
    metadata[4] = 1
    assert check_metadata(metadata, **decode_only([3, 0, 0])).cores[-1].end == (1, 0, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({0: 0, 9: 0, 18: 0, 27: 0}, "no cube core is enabled"),
        ({9: 0}, "cube core 2 is enabled, but core 1 is not"),
        ({9: 7}, "enable word 7"),
        ({3: 1}, r"core 0 starts at \(0, 0, 1\).*no core has"),
        ({11: 0}, "core 1 starts .* two cores have"),
        ({27: 0}, r"no core has 6 of 21 blocks, from \(2, 0, 0\)"),
        ({31: 4}, "core 3 ends .* outside the work"),
        ({6: 9, 12: 9}, "core 0 ends .* outside the work"),
        ({14: 0}, "core 1 ends .* before"),
        ({6: 2, 12: 2}, r"\(0, 1\) is split, but no vector core merges it"),
    ],
)
def test_broken_cube_records(words, message):
    metadata = torch.zeros(1024, dtype=torch.int32)
    bounds = [(0, 0, 0), (0, 1, 0), (0, 2, 0), (2, 0, 0), (3, 0, 0)]
    metadata[:VECTORS] = torch.tensor([(1, *a, *b, 0, 0) for a, b in pairwise(bounds)]).flatten()
    check_metadata(metadata, cube_cores=4, **WANTED)
    for word, value in words.items():
        metadata[word] = value
    with pytest.raises(ScheduleError, match=message):
        check_metadata(metadata, cube_cores=4, **WANTED)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({1: 5}, "which is not split"),
        ({3: 1}, "disagree on its slots"),
        ({4: 3, 12: 3, 20: 3, 28: 3, 36: 3, 44: 3, 52: 3, 60: 3}, "4 cores share .* 3 are merged"),
        ({6: 2}, "has 8 rows, but rows"),
        ({56: 0}, "has 8 rows, but rows"),
    ],
)
def test_broken_vector_records(words, message):
    wanted = decode_only([8]) | {"cube_cores": 4}
    metadata = sparse_flash_mla_metadata(**wanted, split_rows=True)
    for word, value in words.items():
        metadata[VECTORS + word] = value
    with pytest.raises(ScheduleError, match=message):
        check_metadata(metadata, **wanted)


def test_cores_come_in_pairs_above_64_heads():
    wanted = decode_only([1, 1]) | {"num_heads_q": 128}
    metadata = sparse_flash_mla_metadata(**wanted)
    assert len(check_metadata(metadata, **wanted).cores) == 4
    metadata[27] = 0
    with pytest.raises(ScheduleError, match="cores 2 and 3 differ"):
        check_metadata(metadata, **wanted)


def test_bad_requests():
    with pytest.raises(ScheduleError, match="has 50 words"):
        check_metadata(built()[:50], cube_cores=4, **WANTED)
    with pytest.raises(ArgumentError, match="cube_cores"):
        sparse_flash_mla_metadata(**WANTED, cube_cores=0)
    with pytest.raises(ArgumentError, match=r"max_seqlen_q: .* the limit"):
        sparse_flash_mla_metadata(8, 1, 512, batch_size=9999, max_seqlen_q=2**30)


def test_tiled_kernel_does_only_what_the_schedule_says():
    metadata = built()
    metadata[9:VECTORS] = 0
    out, _ = tiled_sparse_flash_mla(**INPUTS, metadata=metadata, cube_cores=4)
    assert out.isnan().any((1, 2)).tolist() == [False, True, True, True, True]


def test_vector_records_may_follow_80_cube_records():
    arguments = make_case("split", "CSA", [1], [4096], heads=4, cmp_topk=1024).inputs()
    wanted = metadata_arguments(arguments)
    schedule = Schedule.decode(sparse_flash_mla_metadata(**wanted, split_rows=True), 36, 72)
    assert schedule.merges
    assert check_metadata(schedule.encode(80, 80), **wanted) == schedule
