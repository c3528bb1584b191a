import itertools

import pytest

import rocshmem4py as shmem
from rocshmem4py.harness.pe import Shared, expect


def test_allocations_are_apart_and_symmetric(pe):
    sizes = [1, 8, 63, 4097, 1 << 20]
    blocks = [pe.share(pe.data(pe.size, size)) for size in sizes]
    for index, block in enumerate(blocks):
        block.write(pe.data(pe.rank * len(sizes) + index, block.count), pe.right)
    pe.settle()
    for index, block in enumerate(blocks):
        expect(block.read(), pe.data(pe.left * len(sizes) + index, block.count), f"block {index}")
    for lower, upper in itertools.pairwise(sorted(blocks, key=lambda block: block.address)):
        assert lower.at(lower.count) <= upper.address, "two allocations overlap"


def test_calloc_clears_used_memory(pe):
    for _ in range(3):
        block = Shared(shmem.rocshmem_calloc(1000, 4), "int32", 1000)
        expect(block.read(), [0] * 1000, "new memory")
        block.write(-1)
        shmem.rocshmem_free(block.address)


@pytest.mark.parametrize("alignment", [8, 256, 4096, 1 << 16])
def test_align(pe, alignment):
    pe.share([0], "uint8")
    block = Shared(shmem.rocshmem_align(alignment, 100), "uint8", 100)
    assert block.address % alignment == 0, f"the address is {block.address:#x}"
    block.write(pe.rank, pe.right)
    pe.settle()
    expect(block.read(), [pe.left] * 100, "the block")
    shmem.rocshmem_free(block.address)


def test_freed_memory_is_used_again(pe):
    """In all, far more than the heap."""
    addresses = set()
    for _ in range(40):
        addresses.add(address := shmem.rocshmem_malloc(32 << 20))
        shmem.rocshmem_free(address)
    assert len(addresses) < 40, "no address came back"


def test_ptr_of_this_pe_is_the_address(pe):
    block = pe.share([0] * 4, "int64")
    assert shmem.rocshmem_ptr(block.at(1), pe.rank) == block.at(1)
