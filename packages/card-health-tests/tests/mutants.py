"""Runs the suite against faults of one card, or a sample. rehearse_faults.py plants them all."""

import os
import sys

from accel_testkit.mutants import Mutant, run_mutants
from acl_sim import activate

SAMPLE = ["card-aliased-addresses", "card-rare-wrong-product"]
SUITE = [sys.executable, "-m", "card_health_tests", "--level", "standard"]

if __name__ == "__main__":
    activate(os.environ)  # compiles the simulator before the clock of any case runs
    simulator = [sys.executable, "-m", "acl_sim", "run"]
    mutants = [
        Mutant(
            name, [*simulator, "--fault", name, "--", *SUITE], control=[*simulator, "--", *SUITE]
        )
        for name in sys.argv[1:] or SAMPLE
    ]
    sys.exit(run_mutants("Faults planted in a simulated card", mutants))
