"""rocshmem_global_exit for a rocSHMEM that started from a unique ID, and so cannot do it itself.

Each PE listens on an abstract Unix socket for a status from a PE of its node and user.
"""

import hashlib
import os
import socket
import threading
from contextlib import suppress

from ._launch import peer_credentials

_peers: list[str] = []


def listen(uid: bytes, rank: int, size: int) -> None:
    job = hashlib.sha256(uid).hexdigest()[:32]
    names = [f"\0rocshmem4py-exit-{job}-{pe}" for pe in range(size)]
    listener = socket.create_server(names.pop(rank), family=socket.AF_UNIX)
    _peers[:] = names
    threading.Thread(target=_exit_when_told, args=[listener], daemon=True).start()


def tell_peers(status: int) -> None:
    for name in _peers:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(name)  # refused for a PE of another node
            connection.send(bytes([status & 0xFF]))


def _exit_when_told(listener: socket.socket) -> None:
    while True:
        with suppress(OSError), listener.accept()[0] as connection:
            if peer_credentials(connection)[1] == os.geteuid() and (status := connection.recv(1)):
                os._exit(status[0])
