"""What kernels rely on: the addresses of other PEs' memory, and registered buffers."""

import ctypes
from contextlib import nullcontext

import numpy as np

import rocshmem4py as shmem
from accel_testkit import unsupported
from rocshmem4py.harness import hip
from rocshmem4py.harness.pe import expect

COUNT = 1000


def copy(pe, dest, source, nbytes):
    """Without the library."""
    if pe.has_gpu:
        hip.copy(dest, source, nbytes)
    else:
        ctypes.memmove(dest, source, nbytes)


def mapped_peers(pe, shared):
    addresses = {rank: shmem.rocshmem_ptr(shared.address, rank) for rank in range(pe.size)}
    mapped = {rank: address for rank, address in addresses.items() if address}
    if shmem.transport() == "shm" or shmem.backend() == "IPC":
        assert len(mapped) == pe.size, f"only the memory of PEs {list(mapped)} is mapped"
    if pe.size > 1 and max(pe.gather(len(mapped))) <= 1:
        unsupported("no PE has another's memory mapped")
    return mapped


def test_load_through_a_peer_pointer(pe):
    shared = pe.share(pe.data(pe.rank, COUNT))
    for rank, address in mapped_peers(pe, shared).items():
        loaded = np.zeros(COUNT, "uint8")
        copy(pe, loaded.ctypes.data, address, COUNT)
        expect(loaded, pe.data(rank, COUNT), f"what was loaded from PE {rank}")


def test_store_through_a_peer_pointer(pe):
    shared, mine = pe.share([0] * pe.size, "int64"), np.array([pe.rank + 1], "int64")
    mapped = mapped_peers(pe, shared)
    for address in mapped.values():
        copy(pe, address + mine.nbytes * pe.rank, mine.ctypes.data, mine.nbytes)
    reaches = pe.gather(list(mapped))
    wanted = [rank + 1 if pe.rank in reaches[rank] else 0 for rank in range(pe.size)]
    expect(shared.read(), wanted, "the stores", "from PE {}".format)


def test_heap_bases_translate_any_address(pe):
    """Triton and Iris kernels add a local offset to a peer's base."""
    first, second = pe.share([0], "uint8"), pe.share([pe.rank] * 4, "int64")
    bases = shmem.rocshmem_get_heap_bases(first.address)
    assert bases[pe.rank] == first.address, f"this PE's base is {bases[pe.rank]:#x}"
    for rank, base in enumerate(bases):
        translated = base + second.at(3) - first.address if base else 0
        assert shmem.rocshmem_ptr(second.at(3), rank) == translated, f"it differs for PE {rank}"


def test_registered_buffer_is_the_local_side(pe):
    shared, host = pe.share(np.zeros(COUNT, "uint8")), pe.data(pe.rank, COUNT)
    private = np.zeros(2 * COUNT, "uint8")
    with hip.device_memory(2 * COUNT) if pe.has_gpu else nullcontext(private.ctypes.data) as buffer:
        copy(pe, buffer, host.ctypes.data, COUNT)
        status = shmem.rocshmem_buffer_register(buffer, 2 * COUNT)
        assert status == 0, f"registering ended with status {status}"
        shmem.rocshmem_putmem_on_stream(shared.address, buffer, COUNT, pe.right, 0)
        pe.settle()
        expect(shared.read(), pe.data(pe.left, COUNT), "what was put from the buffer")
        shmem.rocshmem_getmem_on_stream(buffer + COUNT, shared.address, COUNT, pe.left, 0)
        pe.settle()
        copy(pe, host.ctypes.data, buffer + COUNT, COUNT)
        expect(host, pe.data((pe.rank - 2) % pe.size, COUNT), "what was got into the buffer")
        status = shmem.rocshmem_buffer_unregister(buffer)
        assert status == 0, f"unregistering ended with status {status}"
