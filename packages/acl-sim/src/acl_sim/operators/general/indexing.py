"""Operators that pick or place elements by index or mask."""

from __future__ import annotations

from acl_sim.operators.row.language import Scalar, Tensor, aten, sim, torch
from acl_sim.operators.row.places import Places, along, places
from acl_sim.operators.row.shapes import dim_exists
from acl_sim.operators.signature import op

OUT_INT32 = {"outInt32": "the output's type says the same"}


def optional(indices: list[Tensor]) -> list[Tensor | None]:
    """An empty tensor stands for a dimension that is not indexed."""
    result: list[Tensor | None] = []
    for index in indices:
        result.append(None if list(index.size()) == [0] else index)
    return result


def index_put_impl(
    self_ref: Tensor, indices: list[Tensor], values: Tensor, accumulate: bool
) -> Tensor:
    by_axis = optional(indices)
    unindexed = [index is None for index in by_axis]
    if all(unindexed):
        return self_ref
    return aten.index_put_(self_ref, by_axis, values.to(self_ref.dtype), accumulate)


def scatter(self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: int) -> Tensor:
    if reduce == 0:
        return torch.scatter(self, dim, index.long(), src)
    return torch.scatter(self, dim, index.long(), src, reduce="add" if reduce == 1 else "multiply")


def scatter_value(self: Tensor, dim: int, index: Tensor, value: Scalar, reduce: int) -> Tensor:
    if reduce == 0:
        return torch.scatter(self, dim, index.long(), value)
    return torch.scatter(
        self, dim, index.long(), value, reduce="add" if reduce == 1 else "multiply"
    )


def scatter_reduce(
    self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: int, include_self: bool
) -> Tensor:
    name = ["none", "sum", "prod", "amax", "amin", "mean"][reduce]
    return torch.scatter_reduce(self, dim, index.long(), src, name, include_self=include_self)


def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int,
    offset2bag: Tensor,
    bag_size: Tensor,
    max_indices: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    result, _, counts, maxima = aten._embedding_bag(
        weight,
        indices.long(),
        offsets.long(),
        scale_grad_by_freq,
        mode,
        sparse,
        per_sample_weights,
        include_last_offset,
        padding_idx,
    )
    lengths = torch.cat([offsets.long(), torch.full([1], indices.numel())]).diff()
    bag_of = torch.repeat_interleave(lengths) if offset2bag.numel() else offset2bag
    counts = counts if mode else lengths[: bag_size.numel()]
    return result, bag_of, counts, maxima if mode == 2 else max_indices.zero_()


def columns_of(indices: Tensor) -> list[Tensor | None]:
    columns: list[Tensor | None] = []
    for column in indices.long().unbind(-1):
        columns.append(column)
    return columns


def scatter_nd_update(var_ref: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return aten.index_put_(var_ref, columns_of(indices), updates)


def coalesce_sparse(
    unique_indices: Tensor, indices: Tensor, values: Tensor, new_indices: Tensor, new_values: Tensor
) -> tuple[Tensor, Tensor]:
    """unique_indices gives each entry's place in the result. A card adds to what lies there."""
    merged = unique_indices.long()
    return new_indices.index_copy(0, merged, indices), new_values.index_add(0, merged, values)


def selected(self: Tensor, dim: int, index: Tensor) -> Places:
    return along(self, dim, index)


def looked_up(weight: Tensor, indices: Tensor) -> Places:
    return along(weight, 0, indices)


def picked(self: Tensor, indices: list[Tensor]) -> Places:
    return places(self, optional(indices))


def put(self_ref: Tensor, indices: list[Tensor]) -> Places:
    return places(self_ref, optional(indices))


def put_by_columns(var_ref: Tensor, indices: Tensor) -> Places:
    return places(var_ref, columns_of(indices))


def updated(self: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Places:
    """A call with an output of its own copies all the rest."""
    if out is not None and not sim.is_same_view(self, out):
        return along(self, dim, None)
    return along(self, dim, index)


def copied(self_ref: Tensor, dim: int, index: Tensor, out_ref: Tensor | None = None) -> Places:
    return updated(self_ref, dim, index, out_ref)


def gathered(self: Tensor, dim: int, index: Tensor) -> Places:
    grid: list[Tensor | None] = []
    for axis in range(min(self.dim(), index.dim())):
        shape = [1] * index.dim()
        shape[axis] = -1
        is_indexed = axis == dim % self.dim() or index.numel() == 0
        grid.append(index if is_indexed else torch.arange(index.size(axis)).view(shape))
    return places(self, grid)


def scattered(self: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Places:
    if out is not None and not sim.is_same_view(self, out):
        return along(self, dim, None)
    return gathered(self, dim, index)


UPDATED = {"self": updated, "out": updated}
SCATTERED = {"self": scattered, "out": scattered}


ROWS = [
    op(
        "Gather",
        "self, dim: int, index, out",
        "torch.gather(self, dim, index.long())",
        rules=[dim_exists],
        indexed={"self": gathered},
    ),
    op("Take", "self, index, out", "torch.take(self, index.long())"),
    op(
        "IndexSelect",
        "self, dim: int, index, out",
        "torch.index_select",
        rules=[dim_exists],
        indexed={"self": selected},
    ),
    op(
        "Index",
        "self, indices: Tensor[], out",
        "torch.index(self, optional(indices)) if out.numel() else out",
        uses=[optional],
        indexed={"self": picked},
    ),
    op(
        "IndexPutImpl",
        "selfRef: Out, indices: Tensor[], values, accumulate: bool, unsafe: bool",
        index_put_impl,
        ignored={"unsafe": "it only lets a card skip its check of the indices"},
        indexed={"selfRef": put},
    ),
    op(
        "IndexAdd",
        "self, dim: int, index, source, alpha: Scalar, out",
        "torch.index_add(self, dim, index, source, alpha=alpha)",
        in_float32=True,
        rules=[dim_exists],
        indexed=UPDATED,
    ),
    op(
        "IndexCopy",
        "selfRef, dim: int, index, source, outRef: Out",
        "torch.index_copy(selfRef, dim, index.long(), source)",
        in_place=True,
        indexed={"selfRef": copied, "outRef": copied},
    ),
    op(
        "IndexFill",
        "self, dim: int, index, value: Scalar, out",
        "torch.index_fill(self, dim, index.long(), value)",
        in_place=True,
        rules=[dim_exists],
        indexed=UPDATED,
    ),
    op(
        "IndexFillTensor",
        "self, dim: int, index: int[], value: Scalar, out",
        "torch.index_fill(self, dim, torch.tensor(index), value)",
        in_place=True,
        rules=[dim_exists],
    ),
    op(
        "Scatter",
        "self, dim: int, index, src, reduce: int, out",
        scatter,
        in_place=True,
        rules=[dim_exists],
        indexed=SCATTERED,
    ),
    op(
        "ScatterValue",
        "self, dim: int, index, value: Scalar, reduce: int, out",
        scatter_value,
        in_place=True,
        rules=[dim_exists],
        indexed=SCATTERED,
    ),
    op(
        "ScatterAdd",
        "self, dim: int, index, src, out",
        "torch.scatter_add(self, dim, index.long(), src)",
        in_float32=True,
        rules=[dim_exists],
        indexed=SCATTERED,
    ),
    op(
        "ScatterReduce",
        "self, dim: int, index, src, reduce: int, includeSelf: bool, out",
        scatter_reduce,
        in_place=True,
        in_float32=True,
        rules=[dim_exists],
        indexed=SCATTERED,
    ),
    op(
        "InplacePut",
        "selfRef: Out, index, source, accumulate: bool",
        "selfRef.put_(index.long(), source, accumulate)",
    ),
    op(
        "InplaceMaskedFillScalar",
        "selfRef: Out, mask, value: Scalar",
        "selfRef.masked_fill_(mask != 0, value)",
    ),
    op(
        "InplaceMaskedFillTensor",
        "selfRef: Out, mask, value",
        "selfRef.masked_fill_(mask != 0, value)",
    ),
    op(
        "InplaceMaskedScatter",
        "selfRef: Out, mask, source",
        "selfRef.masked_scatter_(mask != 0, source)",
    ),
    op("MaskedSelect", "self, mask, out", "torch.masked_select(self, mask != 0)", sets_shapes=True),
    op("Nonzero", "self, out", "torch.nonzero", sets_shapes=True),
    op("NonzeroV2", "self, out", "torch.nonzero(self).t()", sets_shapes=True),
    op("Embedding", "weight, indices, out", "torch.embedding", indexed={"weight": looked_up}),
    op(
        "EmbeddingDenseBackward",
        "grad, indices, numWeights: int, paddingIdx: int, scaleGradByFreq: bool, out",
        "torch.embedding_dense_backward",
        in_float32=True,
    ),
    op(
        "EmbeddingRenorm",
        "selfRef: Out, indices, maxNorm: double, normType: double",
        "torch.embedding_renorm_(selfRef, indices, maxNorm, normType)",
        in_float32=True,
    ),
    op(
        "EmbeddingBag",
        "weight, indices, offsets, scaleGradByFreq: bool, mode: int, sparse: bool, "
        "perSampleWeights: Tensor?, includeLastOffset: bool, paddingIdx: int, output: Out, "
        "offset2bag: Out, bagSize: Out, maxIndices: Out",
        embedding_bag,
        in_float32=True,
    ),
    op(
        "ScatterNdUpdate",
        "varRef: Out, indices, updates",
        scatter_nd_update,
        indexed={"varRef": put_by_columns},
    ),
    op(
        "CoalesceSparse",
        "uniqueLen, uniqueIndices, indices, values, newIndices: Out, newValues: Out",
        coalesce_sparse,
        in_float32=True,
        dtypes={"values": ["float32", "float16", "int32"]},
        ignored={"uniqueLen": "the outputs' shapes say the same"},
    ),
    op(
        "OneHot",
        "self, numClasses: int, onValue, offValue, axis: int, out",
        "torch.where(self.unsqueeze(-1) == torch.arange(numClasses), onValue, "
        "offValue).movedim(-1, axis)",
    ),
    op(
        "IsInScalarTensor",
        "element: Scalar, testElements, assumeUnique: bool, invert: bool, out",
        "torch.isin(element, testElements, assume_unique=assumeUnique, invert=invert)",
    ),
    op(
        "IsInTensorScalar",
        "element, testElement: Scalar, assumeUnique: bool, invert: bool, out",
        "torch.isin(element, testElement, assume_unique=assumeUnique, invert=invert)",
    ),
    op(
        "Bucketize",
        "self, boundaries, outInt32: bool, right: bool, out",
        "torch.bucketize(self, boundaries, right=right)",
        ignored=OUT_INT32,
    ),
    op(
        "SearchSorted",
        "sortedSequence, self, outInt32: bool, right: bool, sorter: Tensor?, out",
        "torch.searchsorted(sortedSequence, self, right=right, sorter=sorter)",
        ignored=OUT_INT32,
    ),
    op(
        "SearchSorteds",
        "sortedSequence, self: Scalar, outInt32: bool, right: bool, sorter: Tensor?, out",
        "torch.searchsorted(sortedSequence, self, right=right, sorter=sorter)",
        ignored=OUT_INT32,
    ),
]
