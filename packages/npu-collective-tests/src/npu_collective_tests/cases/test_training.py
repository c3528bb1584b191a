"""Data-parallel training steps, against one process on the CPU."""

import copy

import pytest
import torch
from torch import nn

from accel_testkit import unsupported
from accel_testkit.tensors import Tolerance, assert_close

# Sums may be taken in any order. A lost rank or a stale gradient is off by a hundred times more.
TOLERANCE = Tolerance(relative=1e-3, absolute=1e-4)
standard = pytest.mark.level("standard")


def ddp(group, model):
    return nn.parallel.DistributedDataParallel(model, [group.local_rank], bucket_cap_mb=0.001)


def fsdp(group, model):
    from torch.distributed import fsdp
    from torch.distributed.device_mesh import init_device_mesh

    if not hasattr(fsdp, "fully_shard"):
        unsupported("this release has no fully_shard")
    mesh = init_device_mesh(group.device.type, (group.size,))
    fsdp.fully_shard(model[0], mesh=mesh)
    return fsdp.fully_shard(model, mesh=mesh)


def step(model, batch):
    model.zero_grad()
    model(batch).square().mean().backward()
    with torch.no_grad():  # torch.optim would import all of Dynamo
        for parameter in model.parameters():
            parameter.sub_(parameter.grad, alpha=0.5)


@pytest.mark.parametrize("wrap", [ddp, pytest.param(fsdp, marks=standard)])
def test_three_steps(group, wrap):
    group.need("training")
    reference = nn.Sequential(nn.Linear(16, 33), nn.Tanh(), nn.Linear(33, 8))
    model = wrap(group, copy.deepcopy(reference).to(group.device))
    for _ in range(3):
        batches = torch.randn(group.size, 4, 16)
        step(model, batches[group.rank].to(group.device))
        step(reference, batches)
    probe = torch.randn(4, 16)
    with torch.no_grad():
        assert_close(model(probe.to(group.device)), reference(probe), TOLERANCE)
