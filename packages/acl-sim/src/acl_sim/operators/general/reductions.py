"""Operators that reduce, scan, sort or count along dimensions."""

from __future__ import annotations

from acl_sim.operators.row.language import Scalar, Tensor, aten, sim, torch
from acl_sim.operators.row.shapes import dim_exists
from acl_sim.operators.signature import op


def every(x: Tensor, dims: list[int]) -> list[int]:
    """An empty list of dimensions means all of them."""
    return dims if len(dims) else list(range(x.dim()))


def wanted(result: Tensor, room: Tensor) -> Tensor:
    """The caller leaves no room for the results that it does not want."""
    return result if result.numel() and room.numel() else room


def renorm(self: Tensor, p: Scalar, dim: int, max_norm: Scalar) -> Tensor:
    if float(p) == 0:
        sim.not_modelled("p=0")
    return torch.renorm(self, p, dim, max_norm)


def unique(self: Tensor, inverse_out: Tensor) -> tuple[Tensor, Tensor]:
    values, places = aten._unique(self, True, True)
    return values, wanted(places, inverse_out)


def unique2(self: Tensor, inverse_out: Tensor, counts_out: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    values, places, sizes = aten._unique2(self, True, True, True)
    return values, wanted(places, inverse_out), wanted(sizes, counts_out)


def unique_dim(
    self: Tensor, dim: int, inverse_out: Tensor, counts_out: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    values, places, sizes = aten.unique_dim(self, dim, True, True, True)
    return values, wanted(places, inverse_out), wanted(sizes, counts_out)


def unique_consecutive(
    self: Tensor, dim: int, inverse_out: Tensor, counts_out: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    values, places, sizes = torch.unique_consecutive(self, True, True, None if dim == 1000 else dim)
    return values, wanted(places, inverse_out), wanted(sizes, counts_out)


ROWS = [
    op(
        "ReduceSum",
        "self, dims: int[], keepDims: bool, dtype: dtype, out",
        "torch.sum(self, dims, keepDims, dtype=dtype)",
    ),
    op(
        "ReduceNansum",
        "self, dim: int[], keepDim: bool, dtype: dtype, out",
        "torch.nansum(self, dim, keepDim, dtype=dtype)",
    ),
    op(
        "Mean",
        "self, dim: int[], keepDim: bool, dtype: dtype, out",
        "torch.mean(self, dim, keepDim, dtype=dtype)",
    ),
    op(
        "All",
        "self, dim: int[], keepdim: bool, out",
        "torch.all(self, every(self, dim), keepdim)",
        uses=[every],
    ),
    op(
        "Any",
        "self, dim: int[], keepdim: bool, out",
        "torch.any(self, every(self, dim), keepdim)",
        uses=[every],
    ),
    op(
        "Amax",
        "self, dim: int[], keepDim: bool, out",
        "torch.amax(self, every(self, dim), keepDim)",
        uses=[every],
    ),
    op(
        "Amin",
        "self, dim: int[], keepDim: bool, out",
        "torch.amin(self, every(self, dim), keepDim)",
        uses=[every],
    ),
    op(
        "LogSumExp",
        "self, dim: int[], keepDim: bool, out",
        "torch.logsumexp(self, every(self, dim), keepDim)",
        uses=[every],
        in_float32=True,
    ),
    op("Max", "self, out", "torch.max"),
    op("Min", "self, out", "torch.min"),
    op("Median", "self, valuesOut: Out", "torch.median"),
    op("NanMedian", "self, out", "torch.nanmedian"),
    op(
        "MaxDim",
        "self, dim: int, keepdim: bool, out, indices: Out",
        "torch.max",
        rules=[dim_exists],
    ),
    op(
        "MinDim",
        "self, dim: int, keepdim: bool, out, indices: Out",
        "torch.min",
        rules=[dim_exists],
    ),
    op(
        "MedianDim",
        "self, dim: int, keepDim: bool, valuesOut: Out, indicesOut: Out",
        "torch.median",
        rules=[dim_exists],
    ),
    op(
        "NanMedianDim",
        "self, dim: int, keepDim: bool, valuesOut: Out, indicesOut: Out",
        "torch.nanmedian",
        rules=[dim_exists],
    ),
    op("ArgMax", "self, dim: int, keepdim: bool, out", "torch.argmax", rules=[dim_exists]),
    op("ArgMin", "self, dim: int, keepdim: bool, out", "torch.argmin", rules=[dim_exists]),
    op(
        "Aminmax",
        "self, dim: int[], keepDim: bool, minOut: Out, maxOut: Out",
        "torch.amin(self, dim, keepDim), torch.amax(self, dim, keepDim)",
    ),
    op("Prod", "self, dtype: dtype, out", "torch.prod(self, dtype=dtype)"),
    op(
        "ProdDim",
        "self, dim: int, keepDim: bool, dtype: dtype, out",
        "torch.prod(self, dim, keepDim, dtype=dtype)",
        rules=[dim_exists],
    ),
    op(
        "Std",
        "self, dim: int[]?, correction: int, keepdim: bool, out",
        "torch.std(self, dim, correction=correction, keepdim=keepdim)",
        in_float32=True,
    ),
    op(
        "VarCorrection",
        "self, dim: int[]?, correction: int, keepdim: bool, out",
        "torch.var(self, dim, correction=correction, keepdim=keepdim)",
        in_float32=True,
    ),
    op(
        "StdMeanCorrection",
        "self, dim: int[]?, correction: int, keepdim: bool, stdOut: Out, meanOut: Out",
        "torch.std_mean(self, dim, correction=correction, keepdim=keepdim)",
        in_float32=True,
    ),
    op(
        "VarMean",
        "self, dim: int[]?, correction: int, keepdim: bool, varOut: Out, meanOut: Out",
        "torch.var_mean(self, dim, correction=correction, keepdim=keepdim)",
        in_float32=True,
    ),
    op(
        "Norm",
        "self, pScalar: Scalar, dim: int[], keepdim: bool, out",
        "torch.norm",
        in_float32=True,
    ),
    op(
        "LinalgVectorNorm",
        "self, ord: Scalar, dims: int[], keepDims: bool, dtype: dtype, out",
        "torch.linalg_vector_norm(self if self.is_complex() else self.to(dtype), ord, dims, "
        "keepDims)",
        in_float32=True,
    ),
    op(
        "Renorm",
        "self, p: Scalar, dim: int, maxNorm: Scalar, out",
        renorm,
        in_place=True,
        in_float32=True,
        rules=[dim_exists],
    ),
    op(
        "Equal",
        "self, other, out",
        "torch.full([1], int(self.size() == other.size() and bool((self == other).all())))",
    ),
    op(
        "Cumsum",
        "self, dim: int, dtype: dtype, out",
        "torch.cumsum(self, dim, dtype=dtype)",
        rules=[dim_exists],
    ),
    op(
        "Cumprod",
        "input, dim: Scalar, dtype: dtype, out",
        "torch.cumprod(input, int(dim), dtype=dtype)",
    ),
    op(
        "Cummax",
        "self, dim: int, valuesOut: Out, indicesOut: Out",
        "torch.cummax",
        rules=[dim_exists],
    ),
    op(
        "Cummin",
        "self, dim: int, valuesOut: Out, indicesOut: Out",
        "torch.cummin",
        rules=[dim_exists],
    ),
    op(
        "Sort",
        "self, stable: bool, dim: int, descending: bool, valuesOut: Out, indicesOut: Out",
        "torch.sort(self, stable=True, dim=dim, descending=descending)",
        rules=[dim_exists],
        ignored={"stable": "the order is always stable"},
    ),
    op(
        "Topk",
        "self, k: int, dim: int, largest: bool, sorted: bool, valuesOut: Out, indicesOut: Out",
        "torch.topk",
        rules=[dim_exists],
    ),
    op(
        "TopkV2",
        "self, k: int, dim: int, largest: bool, sorted: bool, policy: int, valuesOut: Out, "
        "indicesOut: Out",
        "torch.topk",
        rules=[dim_exists],
        ignored={"policy": "it chooses among algorithms"},
    ),
    op(
        "Kthvalue",
        "self, k: int, dim: int, keepdim: bool, valuesOut: Out, indicesOut: Out",
        "torch.kthvalue",
        rules=[dim_exists],
    ),
    op(
        "Unique",
        "self, sorted: bool, returnInverse: bool, valueOut: Out, inverseOut: Out",
        unique,
        sets_shapes=True,
        ignored={
            "sorted": "the result is always sorted",
            "returnInverse": "an output that is not wanted has no room",
        },
    ),
    op("Bincount", "self, weights: Tensor?, minlength: int, out", "torch.bincount"),
    op(
        "Histc",
        "self, bins: int, min: Scalar, max: Scalar, out",
        "torch.histc(self if self.is_floating_point() else self.double(), bins, min, max)",
    ),
    op(
        "Unique2",
        "self, sorted: bool, returnInverse: bool, returnCounts: bool, valueOut: Out, "
        "inverseOut: Out, countsOut: Out",
        unique2,
        sets_shapes=True,
        ignored={
            "sorted": "the result is always sorted",
            "returnInverse": "an output that is not wanted has no room",
            "returnCounts": "an output that is not wanted has no room",
        },
    ),
    op(
        "UniqueDim",
        "self, sorted: bool, returnInverse: bool, dim: int, valueOut: Out, inverseOut: Out, "
        "countsOut: Out",
        unique_dim,
        sets_shapes=True,
        rules=[dim_exists],
        ignored={
            "sorted": "the result is always sorted",
            "returnInverse": "an output that is not wanted has no room",
        },
    ),
    # A dim of 1000 stands for none.
    op(
        "UniqueConsecutive",
        "self, returnInverse: bool, returnCounts: bool, dim: int, valueOut: Out, "
        "inverseOut: Out, countsOut: Out",
        unique_consecutive,
        sets_shapes=True,
        ignored={
            "returnInverse": "an output that is not wanted has no room",
            "returnCounts": "an output that is not wanted has no room",
        },
    ),
]
