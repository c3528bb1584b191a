"""How long the standard level takes on the simulator."""

import sys

from accel_testkit.start_ups import time_levels

if __name__ == "__main__":
    sys.exit(time_levels("acl_hook_tests", {"standard": 20}))
