"""The suite on the stand-in as IPC, GDA and RO, on 2, 3 and 8 PEs. Arguments reach the suite."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from variants import StandIn

EIGHT_GPUS = {"STAND_IN_GPUS": "8"}
# Eight PEs would need over 10 GiB for these.
WITHOUT_LARGEST = ["-k", f"not {256 << 20}"]
TICKETS = " ".join(f"AIROCSHMEM-{number}" for number in (120, 211, 217, 324, 418))
STRUCK = "bare_signal and stream or getmem_wg or no_add or each_ticket or fence_p"
# A run in which nothing passes proves nothing, and says so.
SPARED = "barrier_completes_puts"
STRUCK_ON_TWO = ["--level", "quick", "-k", f"rocshmem-2 and ({STRUCK} or {SPARED})"]


def run_suite(out, arguments, variables):
    """The counts of verdicts, or None if something unexpected happened."""
    command = ["rocshmem4py-tests", "--device", "rocm", "--out", out, *arguments]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout, result.stderr)
        return None
    cases = json.loads((out / "results.json").read_text())["cases"]
    return dict(Counter(case["verdict"] for case in cases))


def main():
    has_failed = False
    with tempfile.TemporaryDirectory() as folder:
        stand_in = StandIn(Path(folder)).environment
        for backend in ("ipc", "gda", "ro"):
            variables = {**stand_in, **EIGHT_GPUS, "ROCSHMEM_BACKEND": backend}
            counts = run_suite(Path(folder, backend), [*WITHOUT_LARGEST, *sys.argv[1:]], variables)
            print(f"{backend}: {counts or 'FAILED'}", flush=True)
            has_failed |= not counts
        variables = {**stand_in, "ROCSHMEM_BACKEND": "ro", "STAND_IN_RO_DEFECTS": TICKETS}
        counts = run_suite(Path(folder, "defects"), STRUCK_ON_TWO, variables)
        print(f"ro, where its known defects strike: {counts or 'FAILED'}")
    each_struck = counts and counts.get("known") == len(TICKETS.split())
    return 0 if each_struck and not has_failed else 1


if __name__ == "__main__":
    sys.exit(main())
