"""The operators under test, one row each. The command imports this, so torch is imported late."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Operator:
    name: str
    call: Callable[..., Tensor]
    """Takes a table, a dimension, an index and, if it writes, a source."""
    picks: Literal["elements", "slices", "rows"]
    """An index of elements has the table's rank; one of slices is a vector; rows are a matrix's."""
    writes: bool = False
    accumulates: bool = False
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Further arguments, by the name that a case id gives them. Each variant accumulates."""
    takes_int32: bool = True


def _index(table: Tensor, dim: int, index: Tensor) -> Tensor:
    return table[(slice(None),) * (dim % table.ndim) + (index,)]


def _embedding(table: Tensor, dim: int, index: Tensor) -> Tensor:
    import torch

    return torch.nn.functional.embedding(index, table)


def _index_put(
    table: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool = False
) -> Tensor:
    import torch

    indices = [None] * (dim % table.ndim) + [index]
    result: Tensor = torch.ops.aten.index_put(table, indices, source, accumulate)
    return result


def _method(name: str, **defaults: Any) -> Callable[..., Tensor]:
    return lambda table, *rest, **named: getattr(table, name)(*rest, **{**defaults, **named})


REDUCTIONS: dict[str, dict[str, Any]] = {
    **{name: {"reduce": name} for name in ("amax", "amin", "prod", "mean")},
    "without_self": {"include_self": False},
}
OPERATORS = {
    operator.name: operator
    for operator in [
        Operator("gather", _method("gather"), "elements"),
        Operator("index", _index, "slices"),
        Operator("index_select", _method("index_select"), "slices"),
        Operator("embedding", _embedding, "rows"),
        Operator(
            "take_along_dim",
            lambda table, dim, index: table.take_along_dim(index, dim),
            "elements",
            takes_int32=False,
        ),
        Operator("scatter", _method("scatter"), "elements", writes=True),
        Operator("scatter_add", _method("scatter_add"), "elements", writes=True, accumulates=True),
        Operator(
            "scatter_reduce",
            _method("scatter_reduce", reduce="sum"),
            "elements",
            writes=True,
            accumulates=True,
            variants=REDUCTIONS,
        ),
        Operator(
            "index_put",
            _index_put,
            "slices",
            writes=True,
            variants={"accumulate": {"accumulate": True}},
        ),
        Operator(
            "index_add",
            _method("index_add"),
            "slices",
            writes=True,
            accumulates=True,
            variants={"alpha": {"alpha": -2}},
        ),
    ]
}
