import pytest
import torch

from accel_testkit import unsupported
from accel_testkit.node.health.rules import GRAVE_THROTTLING
from card_health_tests.burn import Burn
from card_health_tests.workloads import whole_product


def test_clock_and_heat_under_load(card, plan, sensors, record):
    burn = Burn(card, whole_product(card, torch.float16, plan.product))
    earlier = len(sensors.samples)
    with sensors.under_load():
        while len(sensors.samples) == earlier and not sensors.failure:
            burn.compute()
            sensors.poll(at_once=True)
            burn.check()
    if not sensors.samples:
        unsupported(sensors.failure)
    samples = [
        {"at": round(seconds, 1), "megahertz": each.megahertz, "celsius": each.celsius}
        for seconds, each in sensors.samples
    ]
    record(samples=samples, **{"rated MHz": sensors.samples[0][1].rated_megahertz})
    for seconds, each in sensors.samples:
        if causes := [cause for cause in each.throttled_by if cause in GRAVE_THROTTLING]:
            state = f"{each.megahertz} of {each.rated_megahertz} MHz, at {each.celsius} C"
            message = f"after {seconds:.0f} s, {' and '.join(causes)} held its clock to {state}"
            pytest.fail(message, pytrace=False)
