"""interop.torch: torch's own kernels work on symmetric tensors, and on a peer's."""

import pytest

import rocshmem4py as shmem
from accel_testkit import unsupported
from rocshmem4py.harness.pe import expect
from rocshmem4py.harness.setups import names_of
from rocshmem4py.interop import torch as symmetric

pytestmark = pytest.mark.configurations(*names_of(lambda setup: setup.with_torch))


def filled(pe, value):
    tensor = symmetric.create_tensor([pe.size], pe.torch.int64).fill_(value)
    pe.settle()
    return tensor


def test_put_follows_the_kernel_that_fills_its_source(pe):
    source, dest = filled(pe, 0), filled(pe, 0)
    source.add_(pe.rank + 1)
    symmetric.put(dest, source, pe.right)
    symmetric.put(dest[1:1], source[1:1], pe.right)
    symmetric.barrier_all()
    expect(dest.cpu().numpy(), [pe.left + 1] * pe.size, "dest")
    symmetric.free_tensor(source)
    symmetric.free_tensor(dest)


def test_alltoall(pe):
    source, dest = filled(pe, pe.rank + 1), filled(pe, 0)
    symmetric.alltoall(shmem.ROCSHMEM_TEAM_WORLD, dest, source)
    expect(dest.cpu().numpy(), range(1, pe.size + 1), "dest")
    symmetric.free_tensor(source)
    symmetric.free_tensor(dest)


def test_kernel_loads_and_stores_through_a_peer_tensor(pe):
    tensor = filled(pe, 100 * pe.rank)
    if not all(pe.gather(all(symmetric.get_heap_bases(tensor).tolist()))):
        unsupported("not every PE has every other's memory mapped")
    for rank in range(pe.size):
        symmetric.get_peer_tensor(tensor, rank)[pe.rank].add_(pe.rank + 1)
    pe.settle()
    expect(tensor.cpu().numpy(), [100 * pe.rank + rank + 1 for rank in range(pe.size)], "the sums")
    symmetric.free_tensor(tensor)
