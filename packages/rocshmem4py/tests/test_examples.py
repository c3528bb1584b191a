import sys
from pathlib import Path

import numpy as np
import pytest
from jobs import launcher, lines

EXAMPLES = Path(__file__).parent.parent / "examples"


def heat():
    ring = np.zeros(48)
    ring[0] = 100
    for _ in range(100):
        ring = (np.roll(ring, 1) + ring + np.roll(ring, -1)) / 3
    return f"total {ring.sum():.6f}, hottest {ring.max():.6f}, coldest {ring.min():.6f}"


OUTPUTS = {
    "counter.py": f"3 PEs drew 300 tickets, which add up to {sum(range(300))}",
    "halo.py": heat(),
    "work_queue.py": "2262 primes below 20000",
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, transport):
    assert lines([*launcher(3, transport), sys.executable, EXAMPLES / name]) == [OUTPUTS[name]]


def test_plain_python_is_a_job_of_one():
    assert lines([sys.executable, EXAMPLES / "halo.py"]) == [OUTPUTS["halo.py"]]
