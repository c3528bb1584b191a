"""What the simulator costs against CPU eager, and what --check adds."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

MEASURE = Path(__file__).with_name("_measure.py")


def measure(queue: str, *options: str) -> Any:
    command = [sys.executable, "-m", "acl_sim", "run", *options, "--", sys.executable, str(MEASURE)]
    output = subprocess.check_output(command, env={**os.environ, "TASK_QUEUE_ENABLE": queue})
    return json.loads(output.splitlines()[-1])


def report(queue: str) -> bool:
    """Says whether a target was missed."""
    plain, checked = measure(queue), measure(queue, "--check")
    print(f"TASK_QUEUE_ENABLE={queue}")
    rows = []
    for key, name, limit in [("gpt2", "GPT-2, 128 tokens", 1.5), ("tiny", "a 4-element add", 5)]:
        (cpu, card), (checked_cpu, checked_card) = plain[key], checked[key]
        print(f"{name}: {cpu * 1e6:,.1f} us on the CPU, {card * 1e6:,.1f} us simulated")
        rows.append((f"{name}, against the CPU", card / cpu, limit))
        rows.append((f"{name}, cost of --check", checked_card / checked_cpu / (card / cpu), 2))
    for label, figures in [("", plain), (", --check", checked)]:
        rows.append((f"ten times the operations{label}", figures["scaling"], 11))
        rows.append((f"MiB grown over a million operations{label}", figures["growth"], 16))
    for name, value, limit in rows:
        print(f"{name:48} {value:6.2f}  at most {limit:<4} {'' if value <= limit else 'MISSED'}")
    return any(value > limit for _, value, limit in rows)


if __name__ == "__main__":
    sys.exit(max(report("0"), report("1")))
