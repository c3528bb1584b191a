"""Two ranks beside mpi4py on Open MPI, and beside memcpy, in the same processes.

The peer is mpi4py at its fastest: a window from Win.Allocate, no thread support, and a flush after
each operation. A speed-up is the median of each launch's own ratio, so it can differ from the ratio
of the two columns. Addresses are integers unless a row says otherwise.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from rocshmem4py._mpiexec import mpiexec_command, mpiexec_environment

LAUNCHES = {"shm": 7, "mpi": 3}
# How many times as fast as the peer the shm transport must be.
TARGETS = {
    "fetch_add": 15,
    "fetch_add, on an array": 8,
    "1 MiB reduce": 1.5,
    "compare_swap": 5,
    "8 B put, quiet": 10,
    "barrier": 1,
    "1 MiB put": 0.95,
    "64 MiB put": 0.95,
}
MPI_TARGET = 0.7


def launch(transport):
    program = Path(__file__).with_name("_two_ranks.py")
    output = subprocess.check_output(
        [*mpiexec_command(), "-n", "2", sys.executable, program],
        env={**mpiexec_environment(), "ROCSHMEM4PY_TRANSPORT": transport},
    )
    report = json.loads(output)
    if report["library"][0] != "Open MPI":
        sys.exit(f"the peer must be Open MPI, not {report['library'][0]}")
    return report["seconds"]


def main():
    missed = False
    print(f"{'':28}{'ours, us':>10}{'peer, us':>10}{'speed-up':>10}{'target':>8}")
    for transport, count in LAUNCHES.items():
        launches = [launch(transport) for _ in range(count)]
        for name in launches[0]:
            pairs = [each[name] for each in launches]
            ours, peer = (statistics.median(side) * 1e6 for side in zip(*pairs, strict=True))
            ratio = statistics.median(theirs / mine for mine, theirs in pairs)
            line = f"{transport} {name:24}{ours:10.3f}{peer:10.3f}{ratio:10.2f}"
            target = TARGETS[name] if transport == "shm" else MPI_TARGET
            missed |= ratio < target
            print(f"{line}{target:8}{'  MISSED' if ratio < target else ''}")
    print("The peer is memcpy for the large puts, and mpi4py for the rest.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
