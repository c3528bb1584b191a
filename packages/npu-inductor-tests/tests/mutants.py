"""Plants faults in the kernels that torch_npu generates. The quick level must catch each."""

import os
import runpy
import sys
from pathlib import Path

from accel_testkit.mutants import Mutant, hunt
from acl_sim import activate

PLANTED = Path(__file__).with_name("planted")

if __name__ == "__main__":
    activate(os.environ)  # compiles the simulator once, not in each run
    suite = [sys.executable, "-m", "npu_inductor_tests", "--device", "sim", "--level", "quick"]
    variables = {"PYTHONPATH": str(PLANTED), "OMP_NUM_THREADS": "1"}
    mutants = [
        Mutant(name, suite, {**variables, "PLANTED_FAULT": name})
        for name in sys.argv[1:] or runpy.run_path(str(PLANTED / "sitecustomize.py"))["FAULTS"]
    ]
    sys.exit(hunt("Faults planted in generated kernels", mutants))
