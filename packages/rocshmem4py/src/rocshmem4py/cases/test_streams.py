"""The stream calls go to the stream that they are given. A wait for a signal holds a stream."""

import time

import numpy as np
import pytest

import rocshmem4py as shmem
from rocshmem4py.harness import hip
from rocshmem4py.harness.pe import expect
from rocshmem4py.harness.setups import names_of

pytestmark = pytest.mark.configurations(
    *names_of(lambda setup: setup.route.device == "rocm" and not setup.is_opt_in)
)

COUNT = 4096
WORLD = shmem.ROCSHMEM_TEAM_WORLD
# Long enough for a call that went to another stream to have run.
HOLD_SECONDS = 0.1


def hold(stream, gate):
    shmem.rocshmem_signal_wait_until_on_stream(gate.address, shmem.ROCSHMEM_CMP_EQ, 1, stream)
    assert hip.is_busy(stream), "the stream is idle, although a wait was queued on it"


def release(pe, gate, stream):
    shmem.rocshmem_putmem_signal_on_stream(
        0, 0, 0, gate.address, 1, shmem.ROCSHMEM_SIGNAL_SET, pe.rank, stream
    )


def queue(pe, call, dest, source, stream):
    """Returns the PE whose source arrives in the last element of dest."""
    operands = (dest.address, source.address)
    if call == "put":
        shmem.rocshmem_putmem_on_stream(*operands, dest.nbytes, pe.right, stream)
    elif call == "get":
        shmem.rocshmem_getmem_on_stream(*operands, dest.nbytes, pe.left, stream)
    elif call == "put_signal":
        signal = (dest.address, 1, shmem.ROCSHMEM_SIGNAL_SET)
        shmem.rocshmem_putmem_signal_on_stream(
            dest.at(1), source.address, dest.nbytes - 8, *signal, pe.right, stream
        )
    elif call == "alltoall":
        shmem.rocshmem_alltoallmem_on_stream(WORLD, *operands, dest.nbytes // pe.size, stream)
        return pe.size - 1
    else:
        shmem.rocshmem_broadcastmem_on_stream(WORLD, *operands, dest.nbytes, 0, stream)
        return 0
    return pe.left


def operands(pe):
    count = COUNT * pe.size
    return pe.share(np.zeros(count, "int64")), pe.share(np.full(count, pe.rank + 1, "int64"))


@pytest.mark.parametrize("call", ["put", "get", "put_signal", "alltoall", "broadcast"])
def test_held_stream_delays_its_call(pe, call):
    (held, free), gate = pe.streams, pe.share([0], "uint64")
    dest, source = operands(pe)
    hold(held, gate)
    sender = queue(pe, call, dest, source, held)
    pe.barrier()
    time.sleep(HOLD_SECONDS)
    expect(dest.read(), np.zeros(dest.count), "dest, while every stream is held")
    pe.barrier()
    release(pe, gate, free)
    hip.synchronize(held)
    pe.barrier()
    # rocSHMEM does not say whether its broadcast writes the root's own dest.
    if (call, pe.rank) != ("broadcast", 0):
        expect(dest.read()[-1], sender + 1, "the end of dest, once the streams have finished")


def test_held_stream_delays_its_barrier(pe):
    (held, free), gate = pe.streams, pe.share([0], "uint64")
    if pe.rank == 0:
        hold(held, gate)
    shmem.rocshmem_barrier_all_on_stream(held)
    pe.barrier()
    time.sleep(HOLD_SECONDS)
    assert hip.is_busy(held), "the barrier ended while the stream of PE 0 was held"
    pe.barrier()
    release(pe, gate, free)
    hip.synchronize(held)


def test_two_streams_are_independent(pe):
    (held, free), gate = pe.streams, pe.share([0], "uint64")
    dest, source = operands(pe)
    hold(held, gate)
    queue(pe, "put", dest, source, free)
    hip.synchronize(free)
    pe.barrier()
    expect(dest.read(), np.full(dest.count, pe.left + 1), "dest, while another stream is held")
    assert hip.is_busy(held), "the held stream has finished"
    release(pe, gate, free)


def test_signal_orders_a_consumer_on_another_stream(pe):
    (consumer, producer), signal = pe.streams, pe.share([0], "uint64")
    dest, source = operands(pe)
    consumed = pe.share(np.zeros(dest.count, "int64"))
    hold(consumer, signal)
    shmem.rocshmem_getmem_on_stream(consumed.address, dest.address, dest.nbytes, pe.rank, consumer)
    pe.barrier()
    time.sleep(HOLD_SECONDS)
    message = (dest.address, source.address, dest.nbytes)
    shmem.rocshmem_putmem_signal_on_stream(
        *message, signal.address, 1, shmem.ROCSHMEM_SIGNAL_SET, pe.right, producer
    )
    hip.synchronize(consumer)
    expect(consumed.read(), np.full(dest.count, pe.left + 1), "what the consumer read")
