"""A process that ends while it holds a graph."""

import re
import subprocess
import sys

import pytest

PROGRAM = """
import sys, torch
device = torch.device(sys.argv[1])
if device.type == "npu":
    import torch_npu
api = torch.get_device_module(device)
api.set_device(device)
x, side = torch.zeros(4, device=device), api.Stream()
graph = getattr(api, device.type.upper() + "Graph")()
with api.graph(graph):
    side.wait_stream(api.current_stream())
    with api.stream(side):
        x.add_(3)
    api.current_stream().wait_stream(side)
graph.replay()
print("total", x.cpu().sum().item())
graph.replay()
"""
COMPLAINT = re.compile(r"\berror\b|\bfailed\b|terminate called|Traceback", re.IGNORECASE)


def check_exit(device):
    child = subprocess.run([sys.executable, "-c", PROGRAM, str(device)], capture_output=True)
    output, errors = (text.decode(errors="replace") for text in (child.stdout, child.stderr))
    assert child.returncode == 0, f"the process ended with status {child.returncode}: {errors}"
    assert "total 12.0" in output
    assert not COMPLAINT.search(errors), f"the process complained: {errors}"


@pytest.mark.configurations("queue0-plain")
def test_exit_with_a_live_graph_and_the_queue_off(device):
    check_exit(device)


@pytest.mark.level("standard")
@pytest.mark.configurations("queue1-expandable")
def test_exit_with_a_live_graph_and_the_queue_on(device):
    check_exit(device)
