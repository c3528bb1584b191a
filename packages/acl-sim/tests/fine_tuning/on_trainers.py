"""Fine-tuning on the simulator against the CPU. `ci/nox -s fine-tuning` runs this."""

import json
import socket
import sys
from pathlib import Path

import pytest

RECIPES = Path(__file__).with_name("recipes.py")
PRIVATE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "GLOO_SOCKET_IFNAME": "lo"}
# The CPU always trains in float32.
IN_FLOAT32, IN_BFLOAT16 = 1e-3, 2e-2


def launcher(cards):
    if cards == 1:
        return [sys.executable]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = ["--master-addr", "127.0.0.1", "--master-port", port]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", cards, *address]


@pytest.mark.parametrize(
    ("recipe", "cards", "tolerance"),
    [
        ("trainer", 1, IN_FLOAT32),
        ("lora", 1, IN_BFLOAT16),
        ("padded_attention", 1, IN_BFLOAT16),
        ("packed_sft", 1, IN_BFLOAT16),
        ("dpo", 1, IN_FLOAT32),
        ("fsdp2", 2, IN_FLOAT32),
        ("deepspeed", 2, IN_FLOAT32),
        ("stable_diffusion", 1, IN_FLOAT32),
    ],
)
def test_the_losses_are_the_cpus(simulator, tmp_path, recipe, cards, tolerance):
    def losses(device, cards):
        result = tmp_path / f"{device}.json"
        command = [*launcher(cards), RECIPES, recipe, device, result]
        # These libraries import torch_npu, so the CPU's side needs the simulator too.
        done = simulator.command("run", "--cards", cards, "--", *command, **PRIVATE)
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads(result.read_text())

    expected = losses("cpu", 1)
    assert expected[0] - expected[-1] > 2 * tolerance, "too little is learnt to tell"
    assert losses("npu", cards) == pytest.approx(expected, abs=tolerance)
