"""The collectives, as one table: what each rank gives, how it calls, and what it must get."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from npu_collective_tests.values import Values


@dataclass(frozen=True)
class Call:
    """One rank's part. Ranks are numbered within the process group."""

    rank: int
    size: int
    count: int
    """The elements that one rank gives to another. The uneven forms vary it."""
    values: Values
    process_group: Any = None

    @property
    def root(self) -> int:
        return self.size - 1  # not 0, which a library that ignored the root would choose

    @property
    def global_root(self) -> int:
        if self.process_group is None:
            return self.root
        return int(dist.get_global_rank(self.process_group, self.root))

    @property
    def is_root(self) -> bool:
        return self.rank == self.root

    @property
    def op(self) -> Any:
        return getattr(dist.ReduceOp, self.values.reduction.upper())

    @property
    def uneven_counts(self) -> list[int]:
        return [self.count + rank for rank in range(self.size)]

    def routed_counts(self, source: int) -> list[int]:
        """As tokens go to experts: some ranks get none."""
        return [self.count * ((source + 2 * target) % 3) + source for target in range(self.size)]

    def from_each(self, start: int) -> torch.Tensor:
        return torch.cat([self.values.of(rank, start, self.count) for rank in range(self.size)])


@dataclass(frozen=True)
class Collective:
    given: Callable[[Call], int]
    """How many elements the rank's input has."""
    expected: Callable[[Call], torch.Tensor | None]
    launch: Callable[..., Any]
    """Takes the call, the input, the output, and torch.distributed's `group` and `async_op`."""
    in_place: bool = False
    reduces: bool = False
    takes_nothing: bool = False
    """Whether it may be called with empty tensors."""
    bus_factor: Callable[[int], float] | None = None
    """Bus bandwidth over algorithm bandwidth for this many ranks, as nccl-tests defines them."""


def _one_part(call: Call) -> int:
    return call.count


def _all_parts(call: Call) -> int:
    return call.count * call.size


def _all_but_own_share(size: int) -> float:
    return (size - 1) / size


def _into_list(
    output: torch.Tensor, counts: list[int], launch: Callable[[list[torch.Tensor]], Any]
) -> None:
    """For the forms that fill a list. Each tensor in it must have storage of its own."""
    parts = [part.clone() for part in output.split(counts)]
    if work := launch(parts):
        work.wait()
    output.copy_(torch.cat(parts))


def _listed(tensor: torch.Tensor, counts: list[int]) -> list[torch.Tensor]:
    return [part.clone() for part in tensor.split(counts)]


def _even(call: Call) -> list[int]:
    return [call.count] * call.size


def _routed_here(call: Call) -> torch.Tensor:
    parts = []
    for source in range(call.size):
        counts = call.routed_counts(source)
        parts.append(call.values.of(source, sum(counts[: call.rank]), counts[call.rank]))
    return torch.cat(parts)


def _route(call: Call, x: torch.Tensor, out: torch.Tensor, **how: Any) -> Any:
    incoming = [call.routed_counts(source)[call.rank] for source in range(call.size)]
    return dist.all_to_all_single(out, x, incoming, call.routed_counts(call.rank), **how)


def _gather(call: Call, x: torch.Tensor, out: torch.Tensor, **how: Any) -> Any:
    if not call.is_root:
        return dist.gather(x, None, call.global_root, **how)
    return _into_list(
        out, _even(call), lambda parts: dist.gather(x, parts, call.global_root, **how)
    )


COLLECTIVES = {
    "all_reduce": Collective(
        _one_part,
        lambda call: call.values.reduced(0, call.count),
        lambda call, x, out, **how: dist.all_reduce(x, call.op, **how),
        in_place=True,
        reduces=True,
        takes_nothing=True,
        bus_factor=lambda size: 2 * _all_but_own_share(size),
    ),
    "reduce": Collective(
        _one_part,
        lambda call: call.values.reduced(0, call.count) if call.is_root else None,
        lambda call, x, out, **how: dist.reduce(x, call.global_root, call.op, **how),
        in_place=True,
        reduces=True,
    ),
    "broadcast": Collective(
        _one_part,
        lambda call: call.values.of(call.root, 0, call.count),
        lambda call, x, out, **how: dist.broadcast(x, call.global_root, **how),
        in_place=True,
        takes_nothing=True,
        bus_factor=lambda size: 1.0,
    ),
    "all_gather_into_tensor": Collective(
        _one_part,
        lambda call: call.from_each(0),
        lambda call, x, out, **how: dist.all_gather_into_tensor(out, x, **how),
        takes_nothing=True,
        bus_factor=_all_but_own_share,
    ),
    "all_gather": Collective(
        _one_part,
        lambda call: call.from_each(0),
        lambda call, x, out, **how: _into_list(
            out, _even(call), lambda parts: dist.all_gather(parts, x, **how)
        ),
    ),
    "all_gather_uneven": Collective(
        lambda call: call.uneven_counts[call.rank],
        lambda call: torch.cat(
            [call.values.of(rank, 0, count) for rank, count in enumerate(call.uneven_counts)]
        ),
        lambda call, x, out, **how: _into_list(
            out, call.uneven_counts, lambda parts: dist.all_gather(parts, x, **how)
        ),
    ),
    "reduce_scatter_tensor": Collective(
        _all_parts,
        lambda call: call.values.reduced(call.rank * call.count, call.count),
        lambda call, x, out, **how: dist.reduce_scatter_tensor(out, x, call.op, **how),
        reduces=True,
        takes_nothing=True,
        bus_factor=_all_but_own_share,
    ),
    "reduce_scatter": Collective(
        _all_parts,
        lambda call: call.values.reduced(call.rank * call.count, call.count),
        lambda call, x, out, **how: dist.reduce_scatter(
            out, _listed(x, _even(call)), call.op, **how
        ),
        reduces=True,
    ),
    "reduce_scatter_uneven": Collective(
        lambda call: sum(call.uneven_counts),
        lambda call: call.values.reduced(
            sum(call.uneven_counts[: call.rank]), call.uneven_counts[call.rank]
        ),
        lambda call, x, out, **how: dist.reduce_scatter(
            out, _listed(x, call.uneven_counts), call.op, **how
        ),
        reduces=True,
    ),
    "all_to_all_single": Collective(
        _all_parts,
        lambda call: call.from_each(call.rank * call.count),
        lambda call, x, out, **how: dist.all_to_all_single(out, x, **how),
        bus_factor=_all_but_own_share,
    ),
    "all_to_all": Collective(
        _all_parts,
        lambda call: call.from_each(call.rank * call.count),
        lambda call, x, out, **how: _into_list(
            out, _even(call), lambda parts: dist.all_to_all(parts, _listed(x, _even(call)), **how)
        ),
    ),
    "all_to_all_uneven": Collective(
        lambda call: sum(call.routed_counts(call.rank)), _routed_here, _route
    ),
    "scatter": Collective(
        _all_parts,
        lambda call: call.values.of(call.root, call.rank * call.count, call.count),
        lambda call, x, out, **how: dist.scatter(
            out, _listed(x, _even(call)) if call.is_root else None, call.global_root, **how
        ),
    ),
    "gather": Collective(
        _one_part, lambda call: call.from_each(0) if call.is_root else None, _gather
    ),
}
