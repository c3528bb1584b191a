"""The operator inside a captured graph, replayed on other contents and lengths."""

import pytest

from sparse_mla_specs import make_case
from sparse_mla_specs.kernels.graph import CapturedCall

CAPACITY = [4096] * 4
REPLAYS = ([4096, 2051, 517, 130], [129, 4095, 3000, 9], CAPACITY)


def decode_step(mode, lengths):
    """The shapes are those of CAPACITY, whatever the lengths."""
    ratio = {"SWA": 1, "HCA": 128, "CSA": 4}[mode]
    values = {
        "seqused_ori_kv": lengths,
        "seqused_cmp_kv": [length // ratio for length in lengths],
        "cmp_residual_kv": [length % ratio for length in lengths],
    }
    return make_case(f"graph-{mode}", mode, [2] * 4, CAPACITY, values=values)


@pytest.mark.parametrize("mode", ["SWA", "HCA", "CSA"])
def test_replay(target, inputs, judge, mode):
    captured = CapturedCall(target, inputs(decode_step(mode, [600] * 4)))
    for number, lengths in enumerate(REPLAYS, start=1):
        case = decode_step(mode, lengths)
        arguments = inputs(case, seed_offset=number)
        judge(case, captured.replay(arguments), arguments)
