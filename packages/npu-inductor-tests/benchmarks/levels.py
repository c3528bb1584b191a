"""How long the quick level takes on the simulator. Workers start with empty Inductor caches."""

import sys

from accel_testkit.start_ups import time_levels

if __name__ == "__main__":
    sys.exit(time_levels("npu_inductor_tests", {"quick": 8}))
