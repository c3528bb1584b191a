"""What the cases and the workload agree on."""

from acl_hook_tests.sizes import MIB

MODES = {
    "plain": {"PYTORCH_NPU_ALLOC_CONF": "expandable_segments:False"},
    "expandable": {"PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"},
    "uncached": {
        "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:False",
        "PYTORCH_NO_NPU_MEMORY_CACHING": "1",
    },
}
TOUR = ("allocate", "copy", "pin", "streams", "graph", "thread")

TENSOR = 4 * MIB
# The allocator's three classes of segment, with sizes on and off their edges.
SIZES = (1, 1000, MIB, 4 * MIB, 10 * MIB, 33 * MIB + 1)
LIMIT = 512 * MIB
BIG = 300 * MIB
LATE_LIBRARY = "ACL_HOOK_TESTS_LATE_LIBRARY"
"""A variable that names a library, which the workload loads globally before it imports torch."""
