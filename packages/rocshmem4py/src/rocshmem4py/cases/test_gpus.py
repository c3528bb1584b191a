"""The run covers the whole node."""

import pytest

from accel_testkit import unsupported
from rocshmem4py.harness import hip
from rocshmem4py.harness.setups import names_of


def is_whole_node(setup):
    if setup.route.device != "rocm" or setup.with_torch:
        return False
    return setup.pes_per_node == hip.count_visible_gpus()


@pytest.mark.configurations(*names_of(is_whole_node))
def test_each_gpu_has_a_pe_of_its_own(pe):
    """This area has no other case, so a node with a hidden GPU does not qualify."""
    gpu = hip.describe_gpu()
    places = pe.gather((pe.node, gpu["index"]))
    assert places.count(places[pe.rank]) == 1, f"GPU {gpu['index']} has another PE too"
    assert hip.device_count() == pe.local_size, f"this PE sees {hip.device_count()} GPUs"
    present = max(pe.gather(hip.count_driver_gpus()))
    if present > pe.local_size:
        unsupported(f"the driver has {present} GPUs, and only {pe.local_size} are visible")
