"""Runs the quick level against the named HCCL faults, or a sample. Each must be caught."""

import os
import sys

from accel_testkit.mutants import Mutant, run_mutants
from acl_sim import activate

SIMULATOR = [sys.executable, "-m", "acl_sim", "run"]
SUITE = ["--", sys.executable, "-m", "npu_collective_tests", "--level", "quick", "--timeout", "20"]
# Each fault costs a start-up of every rank, so the others are left to all_mutants.py.
SAMPLE = ["hccl-bad-link", "hccl-max-is-min", "hccl-not-awaited"]


def main(faults):
    activate(os.environ)  # compiles the simulator before the clock of any case runs
    mutants = [
        Mutant(name, [*SIMULATOR, "--fault", name, *SUITE], control=[*SIMULATOR, *SUITE])
        for name in faults
    ]
    return run_mutants("Faults planted in the simulated HCCL", mutants)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SAMPLE))
