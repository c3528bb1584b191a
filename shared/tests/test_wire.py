"""What passes between nodes."""

import json
import pickle
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

from accel_testkit import Run, Verdict
from accel_testkit.ranks.messages import Outcome
from accel_testkit.ranks.nodes import Nodes
from accel_testkit.ranks.wire import Channel, Unauthentic, decode, encode


@pytest.fixture
def ends():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname(), 30)
        with client, listener.accept()[0] as server:
            yield server, client


def connect(ends, servers_key, clients_key):
    with ThreadPoolExecutor(2) as pool:
        server = pool.submit(Channel, ends[0], servers_key, True)
        return server, pool.submit(Channel, ends[1], clients_key, False)


def test_plain_data_arrives_as_it_was_sent():
    value = Outcome(Verdict.PASS, {(0, 1): [b"\0", {2}, None, 2**70, float("inf"), ("已",)]})
    assert decode(json.loads(json.dumps(encode(value)))) == value
    array, scalar = decode(encode([numpy.arange(4, dtype="int8").reshape(2, 2), numpy.uint64(7)]))
    assert (array.tolist(), array.dtype, repr(scalar)) == (
        [[0, 1], [2, 3]],
        "int8",
        repr(numpy.uint64(7)),
    )


def test_nothing_else_is_sent():
    with pytest.raises(TypeError, match="only plain data"):
        encode([threading.Lock()])


def test_a_wrong_key_is_refused_by_both_ends(ends):
    for end in connect(ends, "right", "wrong"):
        assert isinstance(end.exception(), Unauthentic)


def test_an_unsigned_message_after_the_handshake_is_refused(ends):
    server, client = (end.result() for end in connect(ends, "key", "key"))
    client.send("first")
    assert server.receive() == "first"
    ends[1].sendall(pickle.dumps("x" * 100))
    with pytest.raises(Unauthentic):
        server.receive()


def test_idle_connections_delay_nobody(tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")

    def node(index):
        run = Run("cpu", "quick", 0, str(tmp_path / str(index)), 1, node=index, nodes=2)
        return Nodes(run, wait_seconds=30)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(node, 0)
        while not (tmp_path / ".nodes").exists():
            time.sleep(0.01)
        address = tuple(json.loads((tmp_path / ".nodes").read_text())[:2])
        # One after another, these would take 100 s of the 30.
        idle = [socket.create_connection(address) for _ in range(10)]
        nodes = [node(1), first.result()]
        answers = pool.map(lambda each: each.all_gather(each.index, 30), nodes)
        assert list(answers) == [[0, 1], [0, 1]]
    for each in (*idle, *nodes):
        each.close()
