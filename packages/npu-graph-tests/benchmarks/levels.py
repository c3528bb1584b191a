"""How long each level takes on the simulator."""

import sys

from accel_testkit.start_ups import time_levels

if __name__ == "__main__":
    sys.exit(time_levels("npu_graph_tests", {"quick": 3.5, "standard": 15}))
