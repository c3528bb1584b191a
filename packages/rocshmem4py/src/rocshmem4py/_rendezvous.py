"""How the PEs of one node reach each other, without a file or a port.

PE 0 listens on an abstract Unix socket, which vanishes with it. Both ends check the other's user,
and a guest must know the job's key, of which the socket's name shows only a hash.
"""

import hashlib
import json
import os
import select
import socket
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any

from ._core import MismatchError, PeerError, RocshmemError
from ._launch import peer_credentials
from ._settings import init_timeout

_LARGEST_MESSAGE = 1 << 16
_ERRORS = {error.__name__: error for error in (MismatchError, PeerError)}

_exit_sockets: list[str] = []


class Rendezvous(ExitStack):
    """PE 0 calls `host` and the others `join`. Then all call `confirm`."""

    def __init__(self, key: str, rank: int, size: int, terms: dict[str, Any]) -> None:
        super().__init__()
        self._key = key
        self._rank = rank
        self._size = size
        self._terms = {"job size": size, **terms}
        self._name = f"\0rocshmem4py-{os.geteuid()}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
        self._timeout = init_timeout()
        self._deadline = time.monotonic() + self._timeout
        self._peers: dict[int, socket.socket] = {}

    def host(self, payload: bytes, descriptors: list[int]) -> None:
        """Waits for every PE, and gives each the payload and the descriptors."""
        if self._size == 1:
            return
        listener = self._socket()
        try:
            listener.bind(self._name)
        except OSError as error:
            raise RocshmemError(
                f"another process is already PE 0 of this job ({error.strerror})"
            ) from None
        listener.listen(self._size)
        disagreements: list[MismatchError] = []
        while len(self._peers) < self._size - 1:
            self._await_guest(listener)
            disagreements += self._admit(self.enter_context(listener.accept()[0]))
        if disagreements:
            raise self._tell_guests(disagreements[0])
        for pe in self._peers:
            self._send(pe, {"payload": payload.hex()}, descriptors)

    def join(self) -> tuple[bytes, list[int]]:
        """Returns what PE 0 gave."""
        connection = self._socket()
        while connection.connect_ex(self._name) != 0:
            if time.monotonic() > self._deadline:
                raise PeerError(self._absence([0]))
            time.sleep(0.005)
        if peer_credentials(connection)[1] != os.geteuid():
            raise RocshmemError("the socket of this job belongs to another user")
        self._peers[0] = connection
        self._send(0, {"key": self._key, "rank": self._rank, "terms": self._terms})
        message, descriptors = self._receive(0)
        return bytes.fromhex(message["payload"]), descriptors

    def confirm(self) -> None:
        """Returns once every PE has come this far."""
        if self._rank != 0:
            self._send(0, {})
        for pe in self._peers:
            self._receive(pe)
        if self._rank == 0:
            for pe in self._peers:
                self._send(pe, {})

    def _socket(self) -> socket.socket:
        return self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))

    def _await_guest(self, listener: socket.socket) -> None:
        watched = select.poll()
        for connection in (listener, *self._peers.values()):
            watched.register(connection, select.POLLIN)
        events = dict(watched.poll(max(self._deadline - time.monotonic(), 0) * 1000))
        # A guest that has been admitted has nothing to say, so it has hung up.
        for pe, connection in self._peers.items():
            if connection.fileno() in events:
                raise self._death_of(pe)
        if not events:
            missing = [pe for pe in range(1, self._size) if pe not in self._peers]
            raise self._tell_guests(PeerError(self._absence(missing)))

    def _admit(self, connection: socket.socket) -> list[MismatchError]:
        """Turns strangers away. Returns the ways in which a guest disagrees with PE 0."""
        hello = self._read_hello(connection)
        if hello is None:
            connection.close()
            return []
        pe = hello["rank"]
        if pe in self._peers:
            self._peers[-1] = connection
            raise self._tell_guests(MismatchError(f"two processes claim to be PE {pe}"))
        self._peers[pe] = connection
        disagreements = [
            MismatchError(f"mismatched {name}: PE 0 has {mine}, and PE {pe} has {theirs}")
            for name, mine in self._terms.items()
            if (theirs := hello["terms"].get(name)) != mine
        ]
        # With no agreed size, there is no knowing how many more to wait for.
        if hello["terms"]["job size"] != self._size:
            raise self._tell_guests(disagreements[0])
        return disagreements

    def _read_hello(self, connection: socket.socket) -> dict[str, Any] | None:
        if peer_credentials(connection)[1] != os.geteuid():
            return None
        connection.settimeout(max(self._deadline - time.monotonic(), 0.1))
        try:
            hello = json.loads(connection.recv(_LARGEST_MESSAGE))
        except (OSError, ValueError):
            return None
        connection.settimeout(None)
        return hello if isinstance(hello, dict) and hello.get("key") == self._key else None

    def _send(self, pe: int, message: dict[str, Any], descriptors: list[int] | None = None) -> None:
        try:
            socket.send_fds(self._peers[pe], [json.dumps(message).encode()], descriptors or [])
        except ConnectionError:
            # The next receive finds the death, or what the peer last said of another's.
            return

    def _receive(self, pe: int) -> tuple[dict[str, Any], list[int]]:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._peers[pe], _LARGEST_MESSAGE, 1)
        except ConnectionError:
            raise self._death_of(pe) from None
        if not data:
            raise self._death_of(pe)
        message = json.loads(data)
        if "error" in message:
            raise _ERRORS[message["error"]](message["text"])
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return message, descriptors

    def _death_of(self, pe: int) -> RocshmemError:
        return self._tell_guests(PeerError(f"PE {pe} died while the job was starting"))

    def _tell_guests(self, error: RocshmemError) -> RocshmemError:
        if self._rank == 0:
            for pe in self._peers:
                self._send(pe, {"error": type(error).__name__, "text": str(error)})
        return error

    def _absence(self, missing: list[int]) -> str:
        names = ", ".join(f"PE {pe}" for pe in missing)
        return f"{names} did not join within {self._timeout:g} s (ROCSHMEM4PY_INIT_TIMEOUT)"


def listen_for_exit(uid: bytes, rank: int, size: int) -> None:
    """Stands in for rocshmem_global_exit, in which a rocSHMEM started from a unique ID aborts.

    Each PE listens for a status from a PE of its node and user.
    """
    job = hashlib.sha256(uid).hexdigest()[:32]
    names = [f"\0rocshmem4py-exit-{job}-{pe}" for pe in range(size)]
    listener = socket.create_server(names.pop(rank), family=socket.AF_UNIX)
    _exit_sockets[:] = names
    threading.Thread(target=_exit_when_told, args=[listener], daemon=True).start()


def tell_peers_to_exit(status: int) -> None:
    for name in _exit_sockets:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(name)  # refused for a PE of another node
            connection.send(bytes([status & 0xFF]))


def _exit_when_told(listener: socket.socket) -> None:
    while True:
        with suppress(OSError), listener.accept()[0] as connection:
            if peer_credentials(connection)[1] == os.geteuid() and (status := connection.recv(1)):
                os._exit(status[0])
