"""The metadata operator's schedule covers every block exactly once."""

from functools import partial

import pytest

from sparse_mla_specs import check_metadata, make_case, metadata_arguments
from sparse_mla_specs.spec.signature import MODES

small = partial(make_case, heads=4)
CASES = [
    *(small(mode, mode, [40, 1, 0, 77], [4000, 129, 9, 77]) for mode in MODES),
    small("one-long-row", "CSA", [1], [32768], cmp_topk=4096),
    small("one-long-row-of-1024", "CSA", [1], [32768], cmp_topk=1024),
    small("more-sequences-than-cores", "CSA", [1] * 100, range(100, 200)),
    small("no-work", "SWA", [3], [0]),
    small("BSND-padded", "HCA", [70, 3], [300, 2], layout_q="BSND", layout_kv="BSND"),
    make_case("128-heads", "CSA", [9, 2], [3000, 50], heads=128),
]


@pytest.mark.parametrize("case", CASES)
def test_schedule(target, inputs, record, case):
    arguments = inputs(case)
    metadata = target.schedule(arguments).cpu()
    schedule = check_metadata(
        metadata, chip=target.chip, cube_cores=target.cube_cores, **metadata_arguments(arguments)
    )
    record(words=len(metadata), cores=len(schedule.cores), merges=len(schedule.merges))
