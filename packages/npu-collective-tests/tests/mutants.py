"""Runs the quick level against every HCCL fault of the simulator. Each must be caught."""

import os
import sys

from accel_testkit.mutants import Mutant, run_mutants
from acl_sim import activate
from acl_sim.faults import all_faults

if __name__ == "__main__":
    activate(os.environ)  # compiles the simulator before the clock of any case runs
    simulator = [sys.executable, "-m", "acl_sim", "run"]
    suite = [sys.executable, "-m", "npu_collective_tests", "--level", "quick", "--timeout", "20"]
    mutants = [
        Mutant(
            name, [*simulator, "--fault", name, "--", *suite], control=[*simulator, "--", *suite]
        )
        for name in sys.argv[1:] or all_faults()
        if name.startswith("hccl-")
    ]
    sys.exit(run_mutants("Faults planted in the simulated HCCL", mutants))
