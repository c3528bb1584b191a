"""Operators that fill, copy or pick elements."""

from acl_sim.operators.signature import op

ROWS = [
    op("InplaceCopy", "x: Out, source", "source.expand_as(x)"),
    op("ForeachCopy", "sources: Tensor[], out: Out[]", "sources"),
    op("Cast", "x, dtype: dtype, out", "x.to(dtype)"),
    op("InplaceZero", "x: Out", "x.zero_()"),
    op("InplaceOne", "x: Out", "x.fill_(1)"),
    op("InplaceFillScalar", "x: Out, value: Scalar", "x.fill_(value)"),
    op("InplaceFillTensor", "x: Out, value", "x.fill_(value.reshape([]))"),
    op("InplaceMaskedFillScalar", "x: Out, mask, value: Scalar", "x.masked_fill_(mask, value)"),
    op(
        "Arange",
        "start: Scalar, end: Scalar, step: Scalar, out",
        "torch.arange(start, end, step, dtype=out.dtype)",
    ),
    op("Cat", "tensors: Tensor[], dim: int, out", "torch.cat(tensors, dim)"),
    op("Stack", "tensors: Tensor[], dim: int, out", "torch.stack(tensors, dim)"),
    op("Gather", "x, dim: int, index, out", "torch.gather(x, dim, index.long())"),
    op("IndexSelect", "x, dim: int, index, out", "torch.index_select(x, dim, index)"),
    op("Nonzero", "x, out", "torch.nonzero(x)", sets_shapes=True),
    op("MaskedSelect", "x, mask, out", "torch.masked_select(x, mask)", sets_shapes=True),
]
