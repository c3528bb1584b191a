"""SymmetricBuffer, and the calls that take arrays and tensors."""

import gc

import numpy as np
import pytest
import torch
from jobs import job

import rocshmem4py as shmem
from rocshmem4py.interop import torch as interop

pytestmark = pytest.mark.usefixtures("alone")


def test_views_share_the_memory():
    with shmem.SymmetricBuffer(16) as buffer:
        assert (int(buffer), buffer.size, buffer.dtype) == (buffer.ptr, 16, torch.uint8)
        memoryview(buffer)[:] = bytes(16)
        shmem.rocshmem_int_atomic_set(buffer, 5, 0)
        assert np.from_dlpack(buffer)[0] == torch.from_dlpack(buffer)[0] == 5
        assert buffer.numpy("int32", (2, 2)).tolist() == [[5, 0], [0, 0]]
        assert not hasattr(buffer, "__cuda_array_interface__")


def test_freed_buffer_is_refused_even_if_its_space_is_used_again():
    buffer = shmem.rocshmem_create_buffer(8)
    buffer.free()
    buffer.free()
    with shmem.SymmetricBuffer(8) as other:
        assert other.ptr == buffer.ptr
        for use in (memoryview, lambda freed: shmem.rocshmem_int_atomic_inc(freed, 0)):
            with pytest.raises(shmem.AddressError, match="already freed"):
                use(buffer)


def test_view_frees_nothing(block):
    shmem.SymmetricBuffer(8, ptr=block, own_data=False).free()
    assert shmem.rocshmem_long_atomic_fetch(block, 0) == 0


def test_garbage_collection_starts_no_collective(capsys):
    buffer = shmem.SymmetricBuffer(8)
    address = buffer.ptr
    shmem.rocshmem_reset_stats()
    with pytest.warns(ResourceWarning, match="was not freed"):  # noqa: PT031
        del buffer
        gc.collect()
    shmem.rocshmem_int_atomic_inc(address, 0)
    shmem.rocshmem_dump_stats()
    assert "atomics=1 waits=0 collectives=0" in capsys.readouterr().out


def test_array_outlives_its_job():
    buffer = shmem.SymmetricBuffer(8)
    array = buffer.numpy()
    array[:] = 3
    shmem.rocshmem_finalize()
    assert array.sum() == 24
    shmem.rocshmem_init()
    with pytest.raises(shmem.StateError, match="another job"):
        buffer.numpy()
    buffer.free()


def test_arrays_and_tensors_give_size_and_type():
    with shmem.symmetric_array((2, 3), "float32") as array:
        assert not array.any()
        shmem.put(array[1], torch.arange(3.0), 0)
        copy = torch.empty(2, 3)
        shmem.get(copy, array, 0)
        assert copy.tolist() == [[0, 0, 0], [0, 1, 2]]
        assert shmem.test(array[1, 2:], shmem.ROCSHMEM_CMP_GT, 1.5)
        assert shmem.wait_until(array[1, 2:], shmem.ROCSHMEM_CMP_NE, 0) == 2


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda a: shmem.put(a, np.ones(4, "int32"), 0), TypeError, "float32 elements"),
        (lambda a: shmem.put(a, np.ones(3, "float32"), 0), ValueError, "nbytes=16"),
        (lambda a: shmem.put(a, np.ones(4, ">f4"), 0), TypeError, "unsupported"),
        (lambda a: shmem.put(a, torch.ones(8)[::2], 0), ValueError, "contiguous"),
        (lambda a: shmem.put(a, torch.ones(4, device="meta"), 0), TypeError, "device memory"),
        (lambda a: shmem.put(a, torch.ones(2, dtype=torch.cfloat).conj(), 0), ValueError, "lazy"),
        (lambda a: shmem.put(a.ctypes.data, a, 0), TypeError, "an array, a tensor"),
        (lambda a: shmem.reduce(a, a, "mean"), ValueError, "'mean'"),
        (lambda a: shmem.reduce(a, a, "xor"), TypeError, "needs integers"),
        (lambda a: shmem.reduce(*[a.view("float16")] * 2), TypeError, "cannot reduce float16"),
        (lambda a: shmem.test(a, 0, 0), ValueError, "one element"),
    ],
)
def test_unfit_array(call, error, text):
    with shmem.symmetric_array(4, "float32") as array, pytest.raises(error, match=text):
        call(array)


def test_tensor_lifetime():
    tensor = interop.create_tensor((2, 2), torch.bfloat16)
    assert interop.get_peer_tensor(tensor, 0) is tensor
    assert interop.get_heap_bases(tensor).tolist() == [tensor.data_ptr()]
    with pytest.raises(ValueError, match="nbytes"):
        interop.put(tensor, torch.ones(3), 0)
    with pytest.raises(ValueError, match="not a symmetric tensor"):
        interop.free_tensor(torch.ones(1))
    interop.free_tensor(tensor)
    with pytest.raises(shmem.AddressError, match="already freed"):
        interop.put(tensor, tensor, 0)


def test_peer_views_need_shared_memory(transport):
    source = """
        with shmem.SymmetricBuffer(1) as mine:
            memoryview(mine)[0] = 10 + me
            shmem.rocshmem_barrier_all()
            attempt(lambda: say(memoryview(shmem.rocshmem_get_peer_buffer(mine, 1 - me))[0]))
        shmem.rocshmem_finalize()
    """
    first, second = job(2, source, transport)
    if transport == "shm":
        assert (first, second) == ("10", "11")
    else:
        assert "PE 0 is not mapped" in first
