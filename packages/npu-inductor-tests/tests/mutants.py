"""Plants faults in the kernels that torch_npu generates. The quick level must catch each."""

import os
import runpy
import sys
from pathlib import Path

from accel_testkit.mutants import Mutant, run_mutants
from acl_sim import activate

PLANTED = Path(__file__).with_name("planted")
# The rest of the level would only cost time.
CASES = "index-plain or length33 or index-minus_one or few_targets or tail_lanes or sum-4100"
# Each fault costs a start-up of Inductor, so the others are left to all_mutants.py.
SAMPLE = ("tail mask dropped", "wrong stride", "plain store for an atomic add")


def main(faults=()):
    activate(os.environ)  # compiles the simulator once, not in each run
    suite = [sys.executable, "-m", "npu_inductor_tests", "--device", "sim", "--level", "quick"]
    variables = {"PYTHONPATH": str(PLANTED), "OMP_NUM_THREADS": "1"}
    mutants = [
        Mutant(name, [*suite, "-k", CASES], {**variables, "PLANTED_FAULT": name})
        for name in faults or runpy.run_path(str(PLANTED / "sitecustomize.py"))["FAULTS"]
    ]
    return run_mutants("Faults planted in generated kernels", mutants)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SAMPLE))
