"""Runs the suite against each kernel of faults.py. The strict comparison must catch them all."""

import os
import sys
from pathlib import Path

from accel_testkit.mutants import Mutant, run_mutants

if __name__ == "__main__":
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    from faults import FAULTS, STANDARD_TESTS

    suite = [sys.executable, "-m", "sparse_mla_specs", "--device", "cpu"]
    faults = Path(__file__).with_name("faults.py")
    mutants = []
    for name in FAULTS:
        chosen = ["-k", STANDARD_TESTS[name]] if name in STANDARD_TESTS else ["--level", "quick"]
        control = [*suite, *chosen]
        mutants.append(Mutant(name, [*control, "--op", f"{faults}:{name}"], control=control))
    sys.exit(run_mutants("Faults planted in the tiled kernel", mutants))
