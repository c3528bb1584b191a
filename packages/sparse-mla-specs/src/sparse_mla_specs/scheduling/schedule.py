"""The records of a metadata tensor, and their place in it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import torch
from torch import Tensor

from sparse_mla_specs.errors import ScheduleError

CUBE_WORDS, VECTOR_WORDS = 9, 8
SIZE_UNIT = 1024
# Some releases keep this many cube records whatever the chip has.
FIXED_CUBE_RECORDS = (36, 80)


class Block(NamedTuple):
    """A place in the work. Blocks are ordered as these tuples are."""

    sequence: int
    query_block: int
    key_block: int

    def __str__(self) -> str:
        return str(tuple(self))


class CoreWork(NamedTuple):
    """A cube core's blocks, [start, end)."""

    start: Block
    end: Block
    first_slot: int = 0
    """Where in the workspace it leaves its first partial result."""
    longest_loop: int = 0


class Merge(NamedTuple):
    """A vector core's share in joining the partial results of a split query block."""

    sequence: int
    query_block: int
    first_slot: int
    parts: int
    first_row: int
    rows: int


@dataclass(frozen=True)
class Schedule:
    """The enabled records."""

    cores: tuple[CoreWork, ...]
    merges: tuple[Merge, ...] = ()

    def encode(self, cube_cores: int, vector_cores: int) -> Tensor:
        cubes: list[tuple[int, ...]]
        cubes = [(1, *core.start, *core.end, *core[2:]) for core in self.cores]
        # Idle paired cores still take part in the barriers, so they too get the loop count.
        idle = (0,) * (CUBE_WORDS - 1) + (self.cores[0].longest_loop,)
        cubes += [idle] * (cube_cores - len(cubes))
        vectors = [(1, *merge, 0) for merge in self.merges]
        words = [word for record in cubes + vectors for word in record]
        size = -(-(cube_cores * CUBE_WORDS + vector_cores * VECTOR_WORDS) // SIZE_UNIT) * SIZE_UNIT
        return torch.tensor(words + [0] * (size - len(words)), dtype=torch.int32)

    @classmethod
    def decode(cls, metadata: Tensor, cube_cores: int, vector_cores: int) -> Schedule:
        """Read the records. Words after them are not written by the device, and not read."""
        if metadata.dtype != torch.int32 or metadata.ndim != 1:
            found = f"{metadata.dtype} of shape {tuple(metadata.shape)}"
            raise ScheduleError(f"metadata must be a vector of int32, got {found}")
        words = metadata.tolist()
        first_vector = cube_cores * CUBE_WORDS
        size = first_vector + vector_cores * VECTOR_WORDS
        if len(words) < size:
            cores = f"{cube_cores} cube and {vector_cores} vector cores"
            raise ScheduleError(f"metadata has {len(words)} words, but {cores} need {size}")
        cubes = _enabled("cube", words[:first_vector], CUBE_WORDS)
        vectors = _enabled("vector", words[first_vector:size], VECTOR_WORDS)
        return cls(
            tuple(CoreWork(Block(*cube[1:4]), Block(*cube[4:7]), *cube[7:]) for cube in cubes),
            tuple(Merge(*vector[1:7]) for vector in vectors),
        )


def _enabled(kind: str, words: list[int], width: int) -> list[list[int]]:
    records = [words[start : start + width] for start in range(0, len(words), width)]
    enabled = list(takewhile(lambda record: record[0] == 1, records))
    for core, record in enumerate(records[len(enabled) :], len(enabled)):
        if record[0] == 1:
            raise ScheduleError(f"{kind} core {core} is enabled, but core {len(enabled)} is not")
        if record[0] != 0:
            raise ScheduleError(f"{kind} core {core} has enable word {record[0]}, not 0 or 1")
    return enabled
