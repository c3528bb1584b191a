"""The allocator under the options that jobs set, and with many blocks waiting for their events."""

import pytest

from accel_testkit import retire_worker, unsupported
from npu_graph_tests.child import run_child
from npu_graph_tests.child_programs import (
    check_a_backlog_of_lent_blocks,
    check_blocks_of_many_sizes,
)


def option_set(name, options, level):
    return pytest.param(options, id=name, marks=pytest.mark.level(level))


OPTION_SETS = [
    option_set("lazy_reclaim", "multi_stream_lazy_reclaim:True", "standard"),
    option_set("splitting", "max_split_size_mb:24,garbage_collection_threshold:0.6", "standard"),
    option_set("rounding", "roundup_power2_divisions:4", "full"),
    option_set("alignment", "expandable_segments:True,base_addr_aligned_kb:4", "full"),
    option_set("segments", "expandable_segments:True,segment_size_mb:40", "full"),
    option_set(
        "lazy_reclaim_expandable", "expandable_segments:True,multi_stream_lazy_reclaim:True", "full"
    ),
]


@pytest.mark.parametrize("check", [check_a_backlog_of_lent_blocks, check_blocks_of_many_sizes])
def test_blocks_stay_apart(card, check):
    try:
        check(card)
    except BaseException:
        retire_worker()  # a corrupt allocator would fail the cases that follow
        raise


@pytest.mark.configurations("queue1-plain")
@pytest.mark.parametrize("options", OPTION_SETS)
def test_options(device, options):
    """In a process of its own, since a release refuses to start with an option that it lacks."""
    child = run_child("use_the_allocator", device, {"PYTORCH_NPU_ALLOC_CONF": options})
    if child.errors is None:
        cause = child.start_up_errors[-2000:]
        for name in (option.partition(":")[0] for option in options.split(",")):
            if name in cause:
                unsupported(f"this release's allocator refuses the option {name}")
        pytest.fail(f"the process did not start: {cause}")
    assert child.status == 0, (
        f"with {options} the process ended with status {child.status}: {child.errors[-2000:]}"
    )
