"""Operators that reduce, scan, sort or count along dimensions."""

from acl_sim.operators.signature import op

OVER = "x, dims: int[], keep: bool"
ALONG = "x, dim: int, keep: bool"
SPREAD = "x, dims: int[]?, correction: int, keep: bool"
TOP = "x, k: int, dim: int, largest: bool, ordered: bool"
WITH_PLACES = "values: Out, indices: Out"
# An empty list of dimensions means all of them.
EVERY = """
def every(x: Tensor, dims: List[int]):
    return dims if len(dims) else [axis for axis in range(x.dim())]
"""
# The caller leaves no room for the results that it does not want.
WANTED = """
def wanted(result: Tensor, room: Tensor):
    return result if result.numel() and room.numel() else room
"""
UNIQUE = """
values, places, sizes = {}
return values, wanted(places, inverse), wanted(sizes, counts)
"""
UNIQUE_RESULTS = "out, inverse: Out, counts: Out"

ROWS = [
    *(
        op(name, f"{OVER}, dtype: dtype, out", f"torch.{aten}(x, dims, keep, dtype=dtype)")
        for name, aten in [("ReduceSum", "sum"), ("ReduceNansum", "nansum"), ("Mean", "mean")]
    ),
    *(
        op(name, f"{OVER}, out", f"torch.{name.lower()}(x, every(x, dims), keep)", uses=EVERY)
        for name in ("All", "Any", "Amax", "Amin", "LogSumExp")
    ),
    *(
        op(name, "x, out", f"torch.{name.lower()}")
        for name in ("Max", "Min", "Median", "NanMedian")
    ),
    *(
        op(f"{name}Dim", f"{ALONG}, {WITH_PLACES}", f"torch.{name.lower()}")
        for name in ("Max", "Min", "Median", "NanMedian")
    ),
    op("ArgMax", f"{ALONG}, out", "torch.argmax"),
    op("ArgMin", f"{ALONG}, out", "torch.argmin"),
    op(
        "Aminmax",
        f"{OVER}, least: Out, most: Out",
        "torch.amin(x, dims, keep), torch.amax(x, dims, keep)",
    ),
    op("Prod", "x, dtype: dtype, out", "torch.prod(x, dtype=dtype)"),
    op("ProdDim", f"{ALONG}, dtype: dtype, out", "torch.prod(x, dim, keep, dtype=dtype)"),
    *(
        op(
            name,
            f"{SPREAD}, {results}",
            f"torch.{aten}(x, dims, correction=correction, keepdim=keep)",
        )
        for name, results, aten in [
            ("Std", "out", "std"),
            ("VarCorrection", "out", "var"),
            ("StdMeanCorrection", "out, mean: Out", "std_mean"),
            ("VarMean", "out, mean: Out", "var_mean"),
        ]
    ),
    op(
        "Norm",
        "x, order: Scalar, dims: int[], keep: bool, out",
        "torch.norm(x, order, dims, keep)",
    ),
    op(
        "LinalgVectorNorm",
        "x, order: Scalar, dims: int[], keep: bool, dtype: dtype, out",
        "torch.linalg_vector_norm(x if x.is_complex() else x.to(dtype), order, dims, keep)",
    ),
    op("Renorm", "x, order: Scalar, dim: int, limit: Scalar, out", "torch.renorm", in_place=True),
    op(
        "Equal",
        "x, other, out",
        "torch.full([1], int(x.size() == other.size() and bool((x == other).all())))",
    ),
    op("Cumsum", "x, dim: int, dtype: dtype, out", "torch.cumsum(x, dim, dtype=dtype)"),
    op("Cumprod", "x, dim: Scalar, dtype: dtype, out", "torch.cumprod(x, int(dim), dtype=dtype)"),
    op("Cummax", f"x, dim: int, {WITH_PLACES}", "torch.cummax"),
    op("Cummin", f"x, dim: int, {WITH_PLACES}", "torch.cummin"),
    op(
        "Sort",
        f"x, _stable: bool, dim: int, descending: bool, {WITH_PLACES}",
        "torch.sort(x, stable=True, dim=dim, descending=descending)",
    ),
    op("Topk", f"{TOP}, {WITH_PLACES}", "torch.topk"),
    op("TopkV2", f"{TOP}, _policy: int, {WITH_PLACES}", "torch.topk"),
    op("Kthvalue", f"x, k: int, dim: int, keep: bool, {WITH_PLACES}", "torch.kthvalue"),
    op(
        "Unique",
        "x, _sorted: bool, _inverse: bool, out, inverse: Out",
        """
        values, places = torch._unique(x, True, True)
        return values, wanted(places, inverse)
        """,
        uses=WANTED,
        sets_shapes=True,
    ),
    op("Bincount", "x, weights: Tensor?, least: int, out", "torch.bincount"),
    op(
        "Histc",
        "x, bins: int, low: Scalar, high: Scalar, out",
        "torch.histc(x if x.is_floating_point() else x.double(), bins, low, high)",
    ),
    *(
        op(
            name,
            f"x, {options}, {UNIQUE_RESULTS}",
            UNIQUE.format(call),
            uses=WANTED,
            sets_shapes=True,
        )
        for name, options, call in [
            (
                "Unique2",
                "_sorted: bool, _inverse: bool, _counts: bool",
                "torch._unique2(x, True, True, True)",
            ),
            (
                "UniqueDim",
                "_sorted: bool, _inverse: bool, dim: int",
                "torch.unique_dim(x, dim, True, True, True)",
            ),
            (
                "UniqueConsecutive",
                "_inverse: bool, _counts: bool, dim: int",
                # 1000 stands for no dimension.
                "torch.unique_consecutive(x, True, True, None if dim == 1000 else dim)",
            ),
        ]
    ),
]
