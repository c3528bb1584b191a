"""What `check`, the sweep and the burn's checking cost, each against a peer in the same run.

With no argument it runs on the simulator. Give `npu` or `cuda` to measure a card.
"""

import os
import subprocess
import sys
import time
from functools import partial

from accel_testkit.start_ups import START_UP

REPEATS = 7


def best_seconds(*works, finish=lambda: None, clock=time.perf_counter):
    """They take turns, so that a busy machine slows all alike."""
    best = [float("inf")] * len(works)
    for _ in range(REPEATS):
        for index, work in enumerate(works):
            start = clock()
            work()
            finish()
            best[index] = min(best[index], clock() - start)
    return best


def judge(name, ratio, relation, target):
    print(f"{name}: {ratio:.3f}; the target is {relation} {target:.2f}", flush=True)
    return ratio <= target if relation == "at most" else ratio >= target


def check_against_start_up():
    def run(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    check, start_up = best_seconds(run("-m", "accel_testkit", "check"), run("-c", START_UP))
    return judge("check of 16 cards, in bare start-ups", check / start_up, "at most", 1 / 3)


def on_card(device_type, is_simulated):
    import torch

    from card_health_tests.burn import Burn
    from card_health_tests.card import Card
    from card_health_tests.plan import ON_HARDWARE, ON_SIMULATOR
    from card_health_tests.sweep import Sweep
    from card_health_tests.workloads import whole_product

    card = Card(torch.device(device_type, 0))
    clock = time.process_time if is_simulated else time.perf_counter
    timed = partial(best_seconds, finish=card.api.synchronize, clock=clock)
    chunk_bytes = (ON_SIMULATOR if is_simulated else ON_HARDWARE).chunk_bytes
    sweep = Sweep(card, chunk_bytes, 16 * chunk_bytes)
    patterns = list(sweep.patterns(seeded=False))
    source = torch.ones(sweep.bytes, dtype=torch.uint8, device=card.device)
    target = torch.empty_like(source)

    def sweep_all():  # like a copy, a pattern writes each byte once and reads it once
        for pattern in patterns:
            sweep.write(pattern)
            assert not sweep.bad_words(pattern)

    def copy_all():
        for _ in patterns:
            target.copy_(source)

    swept, copied = timed(sweep_all, copy_all)
    met = judge("the sweep's rate, in a copy's", copied / swept, "at least", 0.5)

    # Checking's share depends on the inner size alone, so the host may take fewer rows.
    shape = (
        ON_HARDWARE.product._replace(rows=256, columns=256) if is_simulated else ON_HARDWARE.product
    )
    burn = Burn(card, whole_product(card, torch.bfloat16, shape))
    computed, checked = timed(burn.compute, burn.check)
    return met & judge("checking, in the products' time", checked / computed, "at most", 0.1)


if __name__ == "__main__":
    if sys.argv[1:] == ["sim"]:
        sys.exit(not (check_against_start_up() & on_card("npu", is_simulated=True)))
    if sys.argv[1:]:
        sys.exit(not on_card(sys.argv[1], is_simulated=False))
    from acl_sim import activate

    simulated = activate({**os.environ, "OMP_NUM_THREADS": "1"}, {"cards": "16", "check": "0"})
    sys.exit(subprocess.run([sys.executable, __file__, "sim"], env=simulated).returncode)
