"""Operators that pick or place elements by index or mask."""

from acl_sim.operators.signature import op

# An empty tensor stands for a dimension that is not indexed.
INDICES = """
def optional(indices: List[Tensor]):
    result: List[Optional[Tensor]] = []
    for index in indices:
        result.append(None if index.size() == [0] else index)
    return result
"""
SCATTER = """
if reduction == 0:
    return torch.scatter(x, dim, index.long(), source)
return torch.scatter(x, dim, index.long(), source, reduce="add" if reduction == 1 else "multiply")
"""
SETS = "unique: bool, invert: bool, out"
IS_IN = "torch.isin(x, members, assume_unique=unique, invert=invert)"

ROWS = [
    op("Gather", "x, dim: int, index, out", "torch.gather(x, dim, index.long())"),
    op("Take", "x, index, out", "torch.take(x, index.long())"),
    op("IndexSelect", "x, dim: int, index, out", "torch.index_select"),
    op(
        "Index",
        "x, indices: Tensor[], out",
        "torch.index(x, optional(indices)) if out.numel() else out",
        uses=INDICES,
    ),
    op(
        "IndexPutImpl",
        "x: Out, indices: Tensor[], values, accumulate: bool, _unsafe: bool",
        """
        places = optional(indices)
        if all([place is None for place in places]):
            return x
        return torch.index_put_(x, places, values.to(x.dtype), accumulate)
        """,
        uses=INDICES,
    ),
    op(
        "IndexAdd",
        "x, dim: int, index, source, alpha: Scalar, out",
        "torch.index_add(x, dim, index, source, alpha=alpha)",
    ),
    op(
        "IndexCopy",
        "x, dim: int, index, source, out",
        "torch.index_copy(x, dim, index.long(), source)",
        in_place=True,
    ),
    op(
        "IndexFill",
        "x, dim: int, index, value: Scalar, out",
        "torch.index_fill(x, dim, index.long(), value)",
        in_place=True,
    ),
    op(
        "IndexFillTensor",
        "x, dim: int, index: int[], value: Scalar, out",
        "torch.index_fill(x, dim, torch.tensor(index), value)",
        in_place=True,
    ),
    op("Scatter", "x, dim: int, index, source, reduction: int, out", SCATTER, in_place=True),
    op(
        "ScatterValue",
        "x, dim: int, index, source: Scalar, reduction: int, out",
        SCATTER,
        in_place=True,
    ),
    op(
        "ScatterAdd",
        "x, dim: int, index, source, out",
        "torch.scatter_add(x, dim, index.long(), source)",
    ),
    op(
        "ScatterReduce",
        "x, dim: int, index, source, reduction: int, with_x: bool, out",
        """
        name = ["none", "sum", "prod", "amax", "amin", "mean"][reduction]
        return torch.scatter_reduce(x, dim, index.long(), source, name, include_self=with_x)
        """,
        in_place=True,
    ),
    op("InplacePut", "x: Out, index, source, add: bool", "x.put_(index.long(), source, add)"),
    op(
        "InplaceMaskedFillScalar", "x: Out, mask, value: Scalar", "x.masked_fill_(mask != 0, value)"
    ),
    op("InplaceMaskedFillTensor", "x: Out, mask, value", "x.masked_fill_(mask != 0, value)"),
    op("InplaceMaskedScatter", "x: Out, mask, source", "x.masked_scatter_(mask != 0, source)"),
    op("MaskedSelect", "x, mask, out", "torch.masked_select(x, mask != 0)", sets_shapes=True),
    op("Nonzero", "x, out", "torch.nonzero", sets_shapes=True),
    op("NonzeroV2", "x, out", "torch.nonzero(x).t()", sets_shapes=True),
    op("Embedding", "weight, indices, out", "torch.embedding"),
    op(
        "EmbeddingDenseBackward",
        "gradient, indices, rows: int, padding: int, by_frequency: bool, out",
        "torch.embedding_dense_backward",
    ),
    op(
        "EmbeddingRenorm",
        "weight: Out, indices, limit: double, order: double",
        "torch.embedding_renorm_(weight, indices, limit, order)",
    ),
    op(
        "EmbeddingBag",
        "weight, indices, offsets, by_frequency: bool, mode: int, sparse: bool, scales: Tensor?,"
        "with_end: bool, padding: int, out, bags: Out, sizes: Out, places: Out",
        """
        result, _, counts, maxima = torch._embedding_bag(
            weight, indices.long(), offsets.long(), by_frequency, mode, sparse, scales, with_end,
            padding)
        lengths = torch.cat([offsets.long(), torch.full([1], indices.numel())]).diff()
        bag_of = torch.repeat_interleave(lengths) if bags.numel() else bags
        counts = counts if mode else lengths[: sizes.numel()]
        return result, bag_of, counts, maxima if mode == 2 else places.zero_()
        """,
    ),
    op(
        "ScatterNdUpdate",
        "x: Out, places, values",
        """
        columns: List[Optional[Tensor]] = [column for column in places.long().unbind(-1)]
        return torch.index_put_(x, columns, values)
        """,
    ),
    op(
        "OneHot",
        "x, classes: int, on, off, _axis: int, out",
        "torch.where(x.unsqueeze(-1) == torch.arange(classes), on, off)",
    ),
    op("IsInScalarTensor", f"x: Scalar, members, {SETS}", IS_IN),
    op("IsInTensorScalar", f"x, members: Scalar, {SETS}", IS_IN),
    op(
        "Bucketize",
        "x, edges, _as_int32: bool, right: bool, out",
        "torch.bucketize(x, edges, right=right)",
    ),
    *(
        op(
            name,
            f"edges, x: {kind}, _as_int32: bool, right: bool, sorter: Tensor?, out",
            "torch.searchsorted(edges, x, right=right, sorter=sorter)",
        )
        for name, kind in [("SearchSorted", "Tensor"), ("SearchSorteds", "Scalar")]
    ),
]
