"""Calls that take their sizes and types from arrays, tensors and SymmetricBuffers."""

from typing import Any, Literal

from . import _core
from ._core import ROCSHMEM_TEAM_WORLD

_BYTES = "uint8"
_VARIABLE_TYPES = {
    "int32": "int",
    "int64": "long",
    "uint32": "uint32",
    "uint64": "uint64",
    "float32": "float",
    "float64": "double",
}


def _source_bytes(dest: Any, source: Any, copies: int = 1) -> int:
    """The size of source, of which dest must hold exactly so many copies."""
    dest_bytes, dest_type = _core._describe(dest, "dest")
    source_bytes, source_type = _core._describe(source, "source")
    if dest_type != source_type and _BYTES not in (dest_type, source_type):
        raise TypeError(f"dest has {dest_type} elements, and source {source_type}")
    if dest_bytes != source_bytes * copies:
        raise ValueError(f"dest has nbytes={dest_bytes}, and must have {source_bytes * copies}")
    return source_bytes


def _team_size(team: int) -> int:
    size = _core.rocshmem_team_n_pes(team)
    if size < 0:
        raise _core.RankError("the team is ROCSHMEM_TEAM_INVALID: this PE is not a member")
    return size


def block_bytes(nbytes: int, team: int) -> int:
    """The share of each PE in an alltoall."""
    size = _team_size(team)
    if nbytes % size:
        raise ValueError(f"nbytes={nbytes} does not divide among {size} PEs")
    return nbytes // size


def put(dest: Any, source: Any, pe: int) -> None:
    """Copy source to the symmetric dest on pe."""
    _core.rocshmem_putmem(dest, source, _source_bytes(dest, source), pe)


def get(dest: Any, source: Any, pe: int) -> None:
    """Copy the symmetric source on pe to dest."""
    _core.rocshmem_getmem(dest, source, _source_bytes(dest, source), pe)


def put_signal(dest: Any, source: Any, sig_addr: Any, signal: int, sig_op: int, pe: int) -> None:
    """Put, then set or add to the 64-bit signal on pe. Who sees the signal sees the data."""
    nbytes = _source_bytes(dest, source)
    _core.rocshmem_putmem_signal(dest, source, nbytes, sig_addr, signal, sig_op, pe)


def broadcast(dest: Any, source: Any, root: int, team: int = ROCSHMEM_TEAM_WORLD) -> None:
    """Copy source on the team's PE root to dest on all its PEs."""
    _core.rocshmem_broadcastmem(team, dest, source, _source_bytes(dest, source), root)


def alltoall(dest: Any, source: Any, team: int = ROCSHMEM_TEAM_WORLD) -> None:
    """Send block j of source on PE i to block i of dest on PE j."""
    _core.rocshmem_alltoallmem(team, dest, source, block_bytes(_source_bytes(dest, source), team))


def fcollect(dest: Any, source: Any, team: int = ROCSHMEM_TEAM_WORLD) -> None:
    """Fill dest on every PE of the team with their sources, in team order."""
    _core.rocshmem_fcollectmem(team, dest, source, _source_bytes(dest, source, _team_size(team)))


def reduce(
    dest: Any,
    source: Any,
    op: Literal["sum", "prod", "min", "max", "and", "or", "xor"] = "sum",
    team: int = ROCSHMEM_TEAM_WORLD,
) -> None:
    """Combine the team's sources, element by element, into dest on all. dest may be source."""
    _source_bytes(dest, source)
    _core._reduce(team, dest, source, op)


def _typed(call: str, ivar: Any) -> Any:
    nbytes, element = _core._describe(ivar, "ivar")
    if element not in _VARIABLE_TYPES:
        raise TypeError(f"ivar has {element} elements, not one of {', '.join(_VARIABLE_TYPES)}")
    if nbytes * 8 != int(element[-2:]):
        raise ValueError("ivar must have one element: slice it, as in flags[i : i + 1]")
    return getattr(_core, f"rocshmem_{_VARIABLE_TYPES[element]}_{call}")


def wait_until(ivar: Any, cmp: int, cmp_value: float, timeout: float | None = None) -> Any:
    """Wait until this PE's one-element ivar meets the condition. Returns the value seen."""
    return _typed("wait_until", ivar)(ivar, cmp, cmp_value, timeout)


def test(ivar: Any, cmp: int, cmp_value: float) -> bool:
    """Whether this PE's one-element ivar meets the condition."""
    return bool(_typed("test", ivar)(ivar, cmp, cmp_value))


# pytest would collect it from any module that imports it.
test.__dict__["__test__"] = False
