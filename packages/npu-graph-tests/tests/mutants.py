"""Runs the suite against every fault of the simulator's runtime. Each must be caught."""

import os
import sys

from accel_testkit.mutants import Mutant, run_mutants
from acl_sim import activate
from acl_sim.faults import all_faults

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


def mutant(fault):
    # With newer drivers a leak of streams shows only at the full level.
    driver = ["--driver", "25.0.RC1"] if fault == "leak-streams" else []
    simulator = [sys.executable, "-m", "acl_sim", "run", *driver, "--fault", fault, "--"]
    return Mutant(fault, [*simulator, *SUITE, *(AT_SCALE if fault in FAULTS_OF_SCALE else QUICK)])


if __name__ == "__main__":
    activate(os.environ)  # compiles the simulator before the clock of any case runs
    faults = sys.argv[1:] or [name for name in all_faults() if not name.startswith("hccl-")]
    sys.exit(run_mutants("Faults planted in the simulated runtime", list(map(mutant, faults))))
