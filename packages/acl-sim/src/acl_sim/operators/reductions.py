"""Operators that reduce over dimensions."""

from acl_sim.operators.signature import op

SUMMING = "x, dims: int[]?, keep: bool, dtype: dtype, out"

ROWS = [
    op("ReduceSum", SUMMING, "torch.sum(x, dims, keep, dtype=dtype)"),
    op("Mean", SUMMING, "torch.mean(x, dims, keep, dtype=dtype)"),
    op("All", "x, dims: int[], keep: bool, out", "torch.all(x, dims, keep)"),
    op("Any", "x, dims: int[], keep: bool, out", "torch.any(x, dims, keep)"),
    op("Max", "x, out", "torch.max(x)"),
    op("Min", "x, out", "torch.min(x)"),
    op("ArgMax", "x, dim: int, keep: bool, out", "torch.argmax(x, dim, keep)"),
    op("Equal", "x, other, out", "torch.full([1], int(torch.equal(x, other)))"),
]
