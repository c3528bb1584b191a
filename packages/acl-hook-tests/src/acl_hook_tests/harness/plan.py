"""What the cases and the workload agree on."""

from acl_hook_tests.sizes import MIB

# Graph capture is refused with TASK_QUEUE_ENABLE=2, so the user's value is not inherited.
_DEFAULTS = {
    "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:False",
    "PYTORCH_NO_NPU_MEMORY_CACHING": "0",
    "TASK_QUEUE_ENABLE": "1",
    "ASCEND_LAUNCH_BLOCKING": "0",
}
MODES = {
    "plain": _DEFAULTS,
    "expandable": {**_DEFAULTS, "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"},
    "uncached": {**_DEFAULTS, "PYTORCH_NO_NPU_MEMORY_CACHING": "1"},
    "no-queue": {**_DEFAULTS, "TASK_QUEUE_ENABLE": "0"},
}
LEVELS = {"plain": "quick", "expandable": "quick", "uncached": "standard", "no-queue": "full"}
COMMON_STEPS = ("allocate", "copy", "pin", "streams", "graph", "thread")
# A chip may lack graphs, and the case then ends as unsupported.
STEPS_WITH_GRAPH_LAST = (*(name for name in COMMON_STEPS if name != "graph"), "graph")
SPAWNING_MODES = ("plain", "expandable")

TENSOR = 4 * MIB
# The allocator's three classes of segment, with sizes on and off their edges.
SIZES = (1, 1000, MIB, 4 * MIB, 10 * MIB, 33 * MIB + 1)
LIMIT = 512 * MIB
BIG = 300 * MIB
LATE_LIBRARY = "ACL_HOOK_TESTS_LATE_LIBRARY"
"""A variable that names a library, which the workload loads globally before it imports torch."""
