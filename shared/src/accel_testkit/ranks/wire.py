"""Messages between nodes: plain data as JSON, each signed with the job's key."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import hmac
import importlib
import json
import secrets
import socket
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from accel_testkit.results import Verdict

MAX_MESSAGE_BYTES = 2**30
_NONCE_BYTES = 32
_HEADER = struct.Struct("!I")
_SIGNATURE_BYTES = hashlib.sha256().digest_size
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MESSAGES: dict[str, Callable[..., Any]] = {}
_Kind = TypeVar("_Kind", bound=type)


class Unauthentic(OSError):
    """The other end lacks the key, or a message was changed on its way."""


def plain_data(kind: _Kind) -> _Kind:
    """Lets a dataclass of ours travel between nodes."""
    _MESSAGES[kind.__name__] = kind
    return kind


def encode(value: Any) -> Any:
    """Raises `TypeError` for what is not plain data."""
    name = type(value).__name__
    if isinstance(value, Verdict):
        return ["verdict", value.value]
    if type(value).__module__ == "numpy" and not value.dtype.hasobject:
        return ["numpy", value.dtype.str, value.shape, encode(value.tobytes()), name == "ndarray"]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return ["bytes", base64.b64encode(value).decode()]
    if isinstance(value, dict):
        return ["dict", *map(encode, value.items())]
    if _MESSAGES.get(name) is type(value):
        return [name, *(encode(getattr(value, each.name)) for each in dataclasses.fields(value))]
    for base, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return [base, *map(encode, value)]
    raise TypeError(f"only plain data can be sent to other nodes, and a {name} is none")


def decode(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    name, *items = value
    if name == "verdict":
        return Verdict(*items)
    if name == "bytes":
        return base64.b64decode(*items)
    if name == "numpy":
        dtype, shape, data, is_array = items
        array = importlib.import_module("numpy").frombuffer(decode(data), dtype).reshape(shape)
        return array.copy() if is_array else array[()]
    if name == "dict":
        return dict(map(decode, items))
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](map(decode, items))
    return _MESSAGES[name](*map(decode, items))


class Channel:
    """Both ends prove that they have the key. A signature also covers the message's place in its
    direction of this connection, so none can be repeated, left out or turned back."""

    def __init__(self, connection: socket.socket, key: str, is_server: bool) -> None:
        self._connection = connection
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        ours = secrets.token_bytes(_NONCE_BYTES)
        connection.sendall(ours)
        theirs = self._read(_NONCE_BYTES)
        nonces = ours + theirs if is_server else theirs + ours
        keys = [hmac.digest(key.encode(), side + nonces, "sha256") for side in (b"up", b"down")]
        self._receiving_key, self._sending_key = keys if is_server else reversed(keys)
        self._sent = self._received = 0
        self._send_signed(b"")
        self._receive_signed(0)

    def send(self, value: Any) -> None:
        body = json.dumps(encode(value)).encode()
        self._send_signed(_HEADER.pack(len(body)))
        self._send_signed(body)

    def receive(self) -> Any:
        (size,) = _HEADER.unpack(self._receive_signed(_HEADER.size))
        if size > MAX_MESSAGE_BYTES:
            raise OSError(f"a message between nodes may have {MAX_MESSAGE_BYTES >> 20} MiB at most")
        return decode(json.loads(self._receive_signed(size)))

    def set_time_limit(self, seconds: float | None) -> None:
        self._connection.settimeout(seconds)

    def close(self) -> None:
        with self._connection:
            self._connection.shutdown(socket.SHUT_RDWR)

    def _send_signed(self, data: bytes) -> None:
        self._sent += 1
        self._connection.sendall(data + _sign(self._sending_key, self._sent, data))

    def _receive_signed(self, size: int) -> bytes:
        self._received += 1
        signed = self._read(size + _SIGNATURE_BYTES)
        data, signature = signed[:size], signed[size:]
        if not hmac.compare_digest(signature, _sign(self._receiving_key, self._received, data)):
            raise Unauthentic("a message was not signed with the job's key")
        return data

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self._connection.recv(min(size - len(data), 2**20))):
                raise ConnectionError("the connection was closed")
            data += more
        return bytes(data)


def _sign(key: bytes, number: int, data: bytes) -> bytes:
    return hmac.digest(key, number.to_bytes(8, "big") + data, "sha256")
