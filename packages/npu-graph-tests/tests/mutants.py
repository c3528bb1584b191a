"""Runs the suite against the named faults of the simulator, or a sample. Each must be caught."""

import os
import sys

from accel_testkit.mutants import Mutant, run_mutants
from acl_sim import activate

SUITE = [sys.executable, "-m", "npu_graph_tests", "--timeout", "60"]
# One configuration is enough to catch them, and a second would only double the start-ups.
QUICK = ["--level", "quick", "-k", "queue0-plain"]
AT_SCALE = ["--level", "standard", "-k", "test_scale"]
FAULTS_OF_SCALE = {
    "event-ids-wrap",
    "far-offset-wraps",
    "graph-ids-wrap",
    "large-kernel-skipped",
    "long-copy-truncated",
    "lost-after-cascade",
    "wide-graph-drops-waits",
}
# One of each kind, since a fault costs a start-up. all_mutants.py plants the rest too.
SAMPLE = [
    "drop-captured-wait",
    "early-query",
    "frozen-inputs",
    "ignored-update",
    "accept-sync",
    "leak-memory",
    "long-copy-truncated",
]


def mutant(fault):
    # With newer drivers a leak of streams shows only at the full level.
    driver = ["--driver", "25.0.RC1"] if fault == "leak-streams" else []
    simulator = [sys.executable, "-m", "acl_sim", "run", *driver]
    suite = ["--", *SUITE, *(AT_SCALE if fault in FAULTS_OF_SCALE else QUICK)]
    return Mutant(fault, [*simulator, "--fault", fault, *suite], control=[*simulator, *suite])


def main(faults):
    activate(os.environ)  # compiles the simulator before the clock of any case runs
    return run_mutants("Faults planted in the simulated runtime", list(map(mutant, faults)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SAMPLE))
