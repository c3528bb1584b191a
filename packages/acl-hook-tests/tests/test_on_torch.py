"""acl-trace around the real torch_npu, on the simulator."""

import os
import sys

from acl_sim import activate

PROGRAM = """
import torch
try:
    torch.empty(4 << 20, dtype=torch.uint8, device="npu")
except torch.OutOfMemoryError:
    print("out of memory")
print((torch.ones(1 << 20, device="npu") * 2).cpu().sum().item())
"""


def test_a_failed_allocation_and_its_retry_are_out_of_memory(tracer):
    tracer.environment = activate({**os.environ, "PYTORCH_NPU_ALLOC_CONF": ""}, {"check": "0"})
    failures = ["--fail=aclrtMallocAlign32:1", "--fail=aclrtMallocAlign32:2"]
    traced = tracer.run(*failures, "--", sys.executable, "-c", PROGRAM)
    assert traced.output == f"out of memory\n{2.0 * 2**20}\n", traced.summary
    assert traced.results("aclrtMallocAlign32")[:3] == [207001, 207001, 0]
    assert traced.counter("card 0")[0] == 20 << 20
