"""Matrix products. `cube_math` permits lower precision, which the host does not use."""

from acl_sim.operators.signature import op

ROWS = [
    op("Mm", "x, other, out, cube_math: int8", "torch.mm(x, other)"),
    op("Matmul", "x, other, out, cube_math: int8", "torch.matmul(x, other)"),
    op("BatchMatMul", "x, other, out, cube_math: int8", "torch.bmm(x, other)"),
    op(
        "Addmm",
        "x, a, b, beta: Scalar, alpha: Scalar, out, cube_math: int8",
        "torch.addmm(x, a, b, beta=beta, alpha=alpha)",
        in_place=True,
    ),
]
