"""The connection between the workers of a job's nodes.

Node 0 passes every message on to all nodes, so all see the same messages in the same order, and
reach the same verdict. It leaves its address and a key in the results folder, for the user's eyes
only. Every message is plain data, signed with that key.
"""

from __future__ import annotations

import contextlib
import ipaddress
import json
import os
import queue
import secrets
import socket
import tempfile
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from accel_testkit.context import Run
from accel_testkit.ranks.wire import Channel, plain_data
from accel_testkit.text import some_of

_POLL_SECONDS = 0.2
_HANDSHAKE_SECONDS = 10
# Handshakes run side by side, so that an idle connection delays nobody.
_MAX_STRAY_CONNECTIONS = 256


class NodeLost(Exception):
    """A node never joined, left, or fell silent."""


@plain_data
@dataclass(frozen=True)
class _Loss:
    reason: str


@plain_data
@dataclass(frozen=True)
class _Contribution:
    node: int
    value: Any


class Nodes:
    """With one node, it opens no socket."""

    def __init__(self, run: Run, wait_seconds: float) -> None:
        self.index, self.count = run.node, run.nodes
        self.address = "127.0.0.1"
        """Node 0's."""
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._contributions: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._peers: dict[int, Channel] = {}
        self._sending = threading.Lock()
        if self.count == 1:
            return
        file = Path(run.out).parent / ".nodes"
        try:
            if self.index == 0:
                self._accept_nodes(file, wait_seconds)
            else:
                self._join(file, wait_seconds)
        except OSError as error:
            raise NodeLost(f"the nodes cannot meet: {error}") from None
        for node, peer in self._peers.items():
            threading.Thread(target=self._read, args=[node, peer], daemon=True).start()

    def post(self, event: object) -> None:
        """Every node's `next_event` returns it, this node's too."""
        with self._sending:
            for peer in self._peers.values():
                with contextlib.suppress(OSError):  # `_read` reports the loss
                    peer.send(event)
            if self.index == 0:
                self._deliver(event)

    def next_event(self, seconds: float) -> Any:
        """None if there is none in time."""
        return _take(self._events, seconds)

    def all_gather(self, value: Any, seconds: float) -> list[Any]:
        self.post(_Contribution(self.index, value))
        deadline = time.monotonic() + seconds
        values: dict[int, Any] = {}
        while len(values) < self.count:
            contribution = _take(self._contributions, deadline - time.monotonic())
            if contribution is None:
                silent = some_of(node for node in range(self.count) if node not in values)
                raise NodeLost(f"no answer from node {silent} within {seconds:g} s")
            values[contribution.node] = contribution.value
        return [values[node] for node in range(self.count)]

    def close(self) -> None:
        for peer in self._peers.values():
            with contextlib.suppress(OSError):
                peer.close()

    def _deliver(self, event: object) -> None:
        if isinstance(event, _Loss | _Contribution):
            self._contributions.put(event)
        if not isinstance(event, _Contribution):
            self._events.put(event)

    def _read(self, node: int, peer: Channel) -> None:
        pass_on = self.post if self.index == 0 else self._deliver
        with contextlib.suppress(OSError):
            while True:
                pass_on(peer.receive())
        pass_on(_Loss(f"node {node} left the job"))

    def _accept_nodes(self, file: Path, seconds: float) -> None:
        self.address = os.environ.get("MASTER_ADDR") or socket.gethostname()
        key = secrets.token_hex()
        deadline = time.monotonic() + seconds
        with listen_on(self.address) as listener:
            listener.settimeout(_POLL_SECONDS)
            with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as private:
                json.dump([self.address, listener.getsockname()[1], key], private)
            os.replace(private.name, file)
            joined: dict[int, Channel] = {}
            greeters: list[threading.Thread] = []
            while len(joined) < self.count - 1 and time.monotonic() < deadline:
                greeters = [each for each in greeters if each.is_alive()]
                with contextlib.suppress(OSError):
                    connection = listener.accept()[0]
                    if len(greeters) > self.count + _MAX_STRAY_CONNECTIONS:
                        connection.close()
                        continue
                    greeting = partial(_greet, connection, key, joined)
                    greeters.append(threading.Thread(target=greeting, daemon=True))
                    greeters[-1].start()
            file.unlink(missing_ok=True)
        self._peers = dict(joined)
        if absent := some_of(node for node in range(1, self.count) if node not in self._peers):
            reason = f"node {absent} did not join within {seconds:g} s. {_advice(file)}"
            self.post(_Loss(reason))
            raise NodeLost(reason)

    def _join(self, file: Path, seconds: float) -> None:
        """An earlier job's file leads nowhere, so this tries until node 0 has replaced it."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                self.address, port, key = json.loads(file.read_text())
                connection = socket.create_connection((self.address, port), _HANDSHAKE_SECONDS)
                peer = Channel(connection, key, is_server=False)
                peer.send(self.index)
            except (OSError, ValueError) as error:
                if time.monotonic() > deadline:
                    cause = f"node 0 was not reached within {seconds:g} s ({error})"
                    raise NodeLost(f"{cause}. {_advice(file)}") from None
                time.sleep(_POLL_SECONDS)
            else:
                peer.set_time_limit(None)
                self._peers[0] = peer
                return


def _greet(connection: socket.socket, key: str, joined: dict[int, Channel]) -> None:
    try:
        connection.settimeout(_HANDSHAKE_SECONDS)
        peer = Channel(connection, key, is_server=True)
        node = peer.receive()
        peer.set_time_limit(None)
        joined.setdefault(node, peer)
    except OSError:
        connection.close()


def listen_on(address: str) -> socket.socket:
    """On a free port. A node's own name often means loopback to itself, so a name means any."""
    try:
        is_ipv6 = ipaddress.ip_address(address).version == 6
    except ValueError:
        return socket.create_server((address if address == "localhost" else "", 0))
    return socket.create_server((address, 0), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)


def _take(messages: queue.SimpleQueue[Any], seconds: float) -> Any:
    try:
        event = messages.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))
    except queue.Empty:
        return None
    if isinstance(event, _Loss):
        raise NodeLost(event.reason)
    return event


def _advice(file: Path) -> str:
    return f"Every node must see {file.parent}, and reach node 0 by its name or by MASTER_ADDR"
