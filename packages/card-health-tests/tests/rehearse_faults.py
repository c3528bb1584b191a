"""Plants each fault of a card, or the named ones, on one card of three, and rehearses `qualify`.

The rehearsal must fail and blame that card alone. With no fault it must pass.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from acl_sim.faults import all_faults

HEALTHY = "none"
CULPRIT = {"node": "n0", "card": 1}
# A card that does not answer is not proven well, which is not to say that it is bad.
STATUSES = {HEALTHY: 0, "card-hung-query": 3}
QUALIFY = ["-m", "accel_testkit", "qualify", "--level", "standard", "--suites", "card-health-tests"]


def rehearse(fault):
    planted = [] if fault == HEALTHY else ["--fault", fault, "--fault-card", str(CULPRIT["card"])]
    node = [sys.executable, "-m", "acl_sim", "run", "--cards", "3", *planted, "--"]
    with tempfile.TemporaryDirectory() as out:
        done = subprocess.run(
            [*node, sys.executable, *QUALIFY, "--out", out],
            env={**os.environ, "ACCEL_NODE_NAME": CULPRIT["node"]},
            capture_output=True,
            text=True,
        )
        results = Path(out, "results.json")
        grounds = json.loads(results.read_text())["grounds"] if results.exists() else []
    grounds = [each for each in grounds if each["rule"] != "simulated"]
    is_right = (
        done.returncode == STATUSES.get(fault, 1)
        and bool(grounds) == bool(planted)
        and all(each["subjects"] == [CULPRIT] for each in grounds)
    )
    rules = ", ".join(each["rule"] for each in grounds) or "no objection"
    print(f"{fault:<24} status {done.returncode}: {rules}", flush=True)
    if not is_right:
        print(f"WRONG:\n{done.stdout[-3000:]}{done.stderr[-1000:]}", flush=True)
    return is_right


if __name__ == "__main__":
    faults = sys.argv[1:] or [HEALTHY, *(name for name in all_faults() if name.startswith("card-"))]
    right = sum(map(rehearse, faults))
    print(f"{right} of {len(faults)} verdicts are right")
    sys.exit(right < len(faults))
