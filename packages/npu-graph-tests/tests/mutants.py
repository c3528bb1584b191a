"""Runs the quick level against every fault of the simulator. Each must be caught."""

import os
import sys

from accel_testkit.mutants import Mutant, hunt
from acl_sim import activate
from acl_sim.faults import all_faults

if __name__ == "__main__":
    activate(os.environ)  # compiles the simulator before the clock of any case runs
    simulator = [sys.executable, "-m", "acl_sim", "run"]
    suite = [sys.executable, "-m", "npu_graph_tests", "--level", "quick", "--timeout", "60"]
    mutants = [
        Mutant(name, [*simulator, "--fault", name, "--", *suite], {"OMP_NUM_THREADS": "1"})
        for name in sys.argv[1:] or all_faults()
    ]
    sys.exit(hunt("Faults planted in the simulated runtime", mutants))
