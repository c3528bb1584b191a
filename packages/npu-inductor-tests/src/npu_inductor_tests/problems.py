"""One use of an operator, as data, and the inputs for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from npu_inductor_tests.operators import OPERATORS, Operator

Shape = tuple[int, ...]
# Each gives a tensor of the same shape in another layout. Only "expanded" changes its values.
LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "contiguous": lambda dense: dense,
    "transposed": lambda dense: dense.transpose(0, -1).contiguous().transpose(0, -1),
    "strided": lambda dense: torch.stack([dense, dense.flip(-1)], -1)[..., 0],
    "offset": lambda dense: torch.cat([dense.ravel()[:1], dense.ravel()])[1:].view(dense.shape),
    "expanded": lambda dense: dense[:1].clone().expand(dense.shape),
}


@dataclass(frozen=True)
class Problem:
    name: str
    shape: Shape = (37, 24)
    """The table's."""
    dim: int = 0
    count: int = 29
    """The index's length along `dim`."""
    variant: str = ""
    dtype: torch.dtype = torch.float32
    index_dtype: torch.dtype = torch.int64
    table_layout: str = "contiguous"
    index_layout: str = "contiguous"
    source_layout: str = "contiguous"
    targets: int | None = None
    """The indices fall on only this many places."""

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.name]

    @property
    def accumulates(self) -> bool:
        return self.operator.accumulates or bool(self.variant)

    @property
    def needs_distinct_indices(self) -> bool:
        """Of two plain writes to one place, either may win."""
        return self.operator.writes and not self.accumulates

    @property
    def is_valid(self) -> bool:
        operator = self.operator
        repeats = self.index_layout == "expanded" or self.targets is not None
        return not (
            (operator.picks == "rows" and (len(self.shape) != 2 or self.dim != 0))
            or (self.index_dtype == torch.int32 and not operator.takes_int32)
            or (self.needs_distinct_indices and (repeats or self.count > self.shape[self.dim]))
            or (self.source_layout != "contiguous" and not operator.writes)
        )

    def function(self) -> Callable[..., Tensor]:
        call, dim = self.operator.call, self.dim
        options = self.operator.variants[self.variant] if self.variant else {}
        return lambda table, *rest: call(table, dim, *rest, **options)

    def inputs(self) -> list[Tensor]:
        """The table, the index and, for an operator that writes, the source."""
        values = small_integers if self.accumulates else distinct_values
        tensors = [
            LAYOUTS[self.table_layout](values(self.shape, self.dtype)),
            LAYOUTS[self.index_layout](self._index().to(self.index_dtype)),
        ]
        if self.operator.writes:
            tensors.append(LAYOUTS[self.source_layout](values(self.moved_shape, self.dtype)))
        return tensors

    @property
    def moved_shape(self) -> Shape:
        shape = list(self.shape)
        shape[self.dim] = self.count
        return tuple(shape)

    def _index(self) -> Tensor:
        size = self.shape[self.dim]
        by_element = self.operator.picks == "elements"
        if self.needs_distinct_indices:
            shape, dim = (self.shape, self.dim) if by_element else ((size,), 0)
            return torch.rand(shape).argsort(dim).narrow(dim, 0, self.count).contiguous()
        lowest = size - (self.targets or size)
        index = torch.randint(lowest, size, self.moved_shape if by_element else (self.count,))
        # Both ends of the table are where an address that is off by one shows.
        index.view(-1)[:1], index.view(-1)[-1:] = size - 1, lowest
        return index


def for_each_operator(names: Sequence[str] = tuple(OPERATORS), **fields: object) -> list[Problem]:
    """Leaves out the operators to which the fields do not apply."""
    problems = [replace(Problem(name), **fields) for name in names]  # type: ignore[arg-type]
    return [problem for problem in problems if problem.is_valid]


def distinct_values(shape: Shape, dtype: torch.dtype = torch.float32) -> Tensor:
    """As varied as the type allows, so that a value from the wrong place shows."""
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, dtype=dtype)


def small_integers(shape: Shape, dtype: torch.dtype = torch.float32) -> Tensor:
    """Their sums are exact in any order, and none is zero, so that a lost term shows."""
    if dtype == torch.bool:
        return torch.rand(shape) < 0.25
    return torch.tensor([-2, -1, 1, 2])[torch.randint(4, shape)].to(dtype)


def with_margins(tensor: Tensor) -> Tensor:
    """The same tensor inside a larger allocation, where a slightly wrong index does no harm."""
    margin = 512 * math.ceil(2 * tensor.numel() / 512)  # keeps the alignment
    padded = torch.nn.functional.pad(tensor.ravel(), (margin, margin))
    return padded[margin:-margin].view(tensor.shape)


def copy_to(tensor: Tensor, device: torch.device) -> Tensor:
    """Unlike `Tensor.to`, keeps the strides, the offset and the rest of the allocation."""
    plain = tensor.detach()
    whole = plain.as_strided((plain.untyped_storage().nbytes() // plain.element_size(),), (1,), 0)
    view = whole.to(device, copy=True).as_strided(
        plain.shape, plain.stride(), plain.storage_offset()
    )
    return view.detach().requires_grad_(tensor.requires_grad)
