"""Runs the suite against each kernel of faults.py. The strict comparison must catch them all."""

import os
import sys
from pathlib import Path

from accel_testkit.mutants import Mutant, hunt

if __name__ == "__main__":
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    from faults import FAULTS

    suite = [sys.executable, "-m", "sparse_mla_specs", "--device", "cpu", "--level", "quick"]
    faults = Path(__file__).with_name("faults.py")
    one_thread = {"OMP_NUM_THREADS": "1"}
    mutants = [Mutant(name, [*suite, "--op", f"{faults}:{name}"], one_thread) for name in FAULTS]
    sys.exit(hunt("Faults planted in the tiled kernel", mutants))
