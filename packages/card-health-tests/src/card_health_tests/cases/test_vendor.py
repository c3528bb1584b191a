import torch

from accel_testkit import current_run, unsupported

COULD_NOT_RUN = 1
A_WEEK = 7 * 24 * 3600

if current_run().options.get("stress_detect"):

    def test_stress_detect(card, allow_time):
        allow_time(A_WEEK)  # if it is killed, it may leave the card's voltage changed
        card.api.empty_cache()
        if not hasattr(torch.npu, "stress_detect"):
            unsupported("this torch_npu has no stress_detect")
        status = torch.npu.stress_detect()
        if status == COULD_NOT_RUN:
            unsupported("stress_detect could not run: it needs an A2 or A3, and 10 GB free")
        assert status == 0, "stress_detect found a fault of the hardware"
