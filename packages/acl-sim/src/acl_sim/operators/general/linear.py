"""Matrix products and factorisations."""

from __future__ import annotations

from acl_sim.operators.row.facts import FAMILIES
from acl_sim.operators.row.language import Scalar, Tensor, aten, torch
from acl_sim.operators.row.shapes import factors_fit
from acl_sim.operators.signature import Kernels, op

# The cube unit reads a transposed matrix where it lies.
CUBE = Kernels(takes_views=FAMILIES)
CUBE_MATH = {"cubeMathType": "it permits a lower precision, which is not used"}


def svd(
    input: Tensor, full_matrices: bool, compute_uv: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    new_u, s, vh = aten._linalg_svd(input, full_matrices, compute_uv)
    return s, new_u if compute_uv else None, vh.transpose(-1, -2) if compute_uv else None


def addr(
    self: Tensor, vec1: Tensor, vec2: Tensor, beta: Scalar | None, alpha: Scalar | None
) -> Tensor:
    """A null factor is 1."""
    if beta is None:
        if alpha is None:
            return torch.addr(self, vec1, vec2)
        return torch.addr(self, vec1, vec2, alpha=alpha)
    if alpha is None:
        return torch.addr(self, vec1, vec2, beta=beta)
    return torch.addr(self, vec1, vec2, beta=beta, alpha=alpha)


def cross(self: Tensor, other: Tensor, dim: int) -> Tensor:
    """Unlike ATen's, it broadcasts tensors of unlike rank."""
    left, right = torch.broadcast_tensors([self, other])
    return aten.linalg_cross(left, right, dim=dim - self.dim() if dim >= 0 else dim)


def order_of(p: float) -> float:
    return float("inf") if p == -1 else p


def cdist_backward(grad: Tensor, x1: Tensor, x2: Tensor, cdist: Tensor, p: float) -> Tensor:
    """The distances are found again: rounded ones would not single out the largest difference."""
    left, right = x1.contiguous(), x2.contiguous()
    distances = aten._cdist_forward(left, right, order_of(p), 2).view(cdist.size())
    return aten._cdist_backward(grad.contiguous(), left, right, order_of(p), distances)


ROWS = [
    op(
        "Mm",
        "self, mat2, out, cubeMathType: int8",
        "sim.matmul(self, mat2, out=out)",
        ranks={"self": [2], "mat2": [2]},
        rules=[factors_fit],
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "Matmul",
        "self, mat2, out, cubeMathType: int8",
        "sim.matmul(self, mat2, out=out)",
        rules=[factors_fit],
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "BatchMatMul",
        "self, mat2, out, cubeMathType: int8",
        "sim.matmul(self, mat2, out=out)",  # unlike bmm, it broadcasts a batch of one
        rules=[factors_fit],
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "MatmulWeightNz",
        "self, mat2, out, cubeMathType: int8",
        "sim.matmul(self, mat2, out=out)",
        rules=[factors_fit],
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "AddmmWeightNz",
        "self, mat1, mat2, beta: Scalar, alpha: Scalar, out, cubeMathType: int8",
        "sim.addmm(self, mat1, mat2, beta, alpha, out=out)",
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "Mv",
        "self, vec, out, cubeMathType: int8",
        "torch.mv",
        in_float32=True,
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "Addmm",
        "self, mat1, mat2, beta: Scalar, alpha: Scalar, out, cubeMathType: int8",
        "sim.addmm(self, mat1, mat2, beta, alpha, out=out)",
        in_place=True,
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "Addbmm",
        "self, batch1, batch2, beta: Scalar, alpha: Scalar, out, cubeMathType: int8",
        "torch.addbmm(self, batch1, batch2, beta=beta, alpha=alpha)",
        in_float32=True,
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "Baddbmm",
        "self, batch1, batch2, beta: Scalar, alpha: Scalar, out, cubeMathType: int8",
        "torch.baddbmm(self, batch1, batch2, beta=beta, alpha=alpha)",
        in_float32=True,
        ignored=CUBE_MATH,
        kernels=CUBE,
    ),
    op(
        "Addmv",
        "self, mat, vec, alpha: Scalar, beta: Scalar, out, cubeMathType: int8",
        "torch.addmv(self, mat, vec, beta=beta, alpha=alpha)",
        in_float32=True,
        ignored=CUBE_MATH,
    ),
    op(
        "Addr",
        "self, vec1, vec2, betaOptional: Scalar?, alphaOptional: Scalar?, out",
        addr,
        in_place=True,
        in_float32=True,
    ),
    op("Dot", "self, tensor, out", "torch.dot", in_float32=True),
    op("Trace", "self, out", "torch.trace", in_float32=True),
    op("Inverse", "self, out", "torch.inverse", in_float32=True),
    op(
        "LinalgCross",
        "self, other, dim: int, out",
        cross,
        in_float32=True,
    ),
    op(
        "LinalgCholesky",
        "self, upper: bool, out",
        "torch.linalg_cholesky(self, upper=upper)",
        in_float32=True,
    ),
    op(
        "LinalgQr",
        "self, mode: int, Q: Out, R: Out",
        'torch.linalg_qr(self, ["reduced", "complete", "r"][mode])',
        in_float32=True,
    ),
    op(
        "Svd",
        "input, fullMatrices: bool, computeUV: bool, sigma: Out, u: Out, v: Out",
        svd,
        in_float32=True,
    ),
    op("Slogdet", "self, signOut: Out, logOut: Out", "torch.slogdet", in_float32=True),
    op(
        "TriangularSolve",
        "self, A, upper: bool, transpose: bool, unitriangular: bool, xOut: Out, mOut: Out?",
        "torch.triangular_solve",
        in_float32=True,
    ),
    op(
        "Cdist",
        "x1, x2, p: float, compute_mode: int, out",
        "torch.cdist(x1, x2, order_of(p))",
        uses=[order_of],
        in_float32=True,
        ignored={"compute_mode": "it chooses among equal formulas"},
    ),
    op("CdistBackward", "grad, x1, x2, cdist, p: float, out", cdist_backward, in_float32=True),
]
