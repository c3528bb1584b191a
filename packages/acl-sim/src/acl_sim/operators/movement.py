"""Operators that fill, copy or rearrange."""

from acl_sim.operators.signature import Kernels, op

RANGE = "start: Scalar, end: Scalar"

ROWS = [
    op("InplaceCopy", "x: Out, source", "x.copy_(source)", kernels=Kernels(count=0)),
    op("Cast", "x, dtype: dtype, out", "x.to(dtype)"),
    op("InplaceZero", "x: Out", "x.zero_()"),
    op("InplaceOne", "x: Out", "x.fill_(1)"),
    op("InplaceFillScalar", "x: Out, value: Scalar", "x.fill_(value)"),
    op("InplaceFillTensor", "x: Out, value", "x.fill_(value.reshape([]))"),
    op("InplaceFillDiagonal", "x: Out, value: Scalar, wrap: bool", "x.fill_diagonal_(value, wrap)"),
    op("Arange", f"{RANGE}, step: Scalar, out", "torch.arange(start, end, step, dtype=out.dtype)"),
    op(
        "Linspace",
        f"{RANGE}, steps: int, out",
        "torch.linspace(start, end, steps, dtype=out.dtype)",
    ),
    op(
        "LogSpace",
        f"{RANGE}, steps: int, base: double, out",
        "torch.logspace(start, end, steps, base, dtype=out.dtype)",
    ),
    op("Range", f"{RANGE}, step: Scalar, out", "torch.arange(out.numel()).double() * step + start"),
    op("Eye", "rows: int, columns: int, out", "torch.eye"),
    op("Cat", "tensors: Tensor[], dim: int, out", "torch.cat"),
    op("Stack", "tensors: Tensor[], dim: int, out", "torch.stack"),
    op("SplitWithSize", "x, sizes: int[], dim: int, out: Out[]", "torch.split_with_sizes"),
    op("Flip", "x, dims: int[], out", "torch.flip"),
    op("Roll", "x, shifts: int[], dims: int[], out", "torch.roll"),
    op("Tril", "x, diagonal: int, out", "torch.tril", in_place=True),
    op("Triu", "x, diagonal: int, out", "torch.triu", in_place=True),
    op("ConstantPadNd", "x, pad: int[], value: Scalar, out", "torch.constant_pad_nd"),
    op("Repeat", "x, repeats: int[], out", "torch.repeat"),
    op("RepeatInterleave", "x, repeats, _size: int, out", "torch.repeat_interleave"),
    op("RepeatInterleaveInt", "x, repeats: int, _size: int, out", "torch.repeat_interleave"),
    op("RepeatInterleaveTensor", "repeats, _size: int, out", "torch.repeat_interleave"),
    op(
        "RepeatInterleaveWithDim",
        "x, repeats, dim: int, _size: int, out",
        "torch.repeat_interleave",
    ),
    op(
        "RepeatInterleaveIntWithDim",
        "x, repeats: int, dim: int, _size: int, out",
        "torch.repeat_interleave",
    ),
    op(
        "RepeatInterleaveGrad",
        "gradient, repeats, dim: int, out",
        """
        sources = torch.repeat_interleave(repeats.long().flatten().expand(out.size(dim)))
        return torch.zeros_like(out).index_add_(dim, sources, gradient)
        """,
    ),
    op(
        "UnfoldGrad",
        "gradient, sizes: int[], dim: int, size: int, step: int, out",
        "torch.unfold_backward",
    ),
    # Simulated time has no meaning, so a delay is only its place in the stream.
    op("Sleep", "_cycles: int[]", "None"),
]
