"""Matrix products and factorisations. `_cube_math` permits a lower precision, which is not used."""

from acl_sim.operators.row.facts import FAMILIES
from acl_sim.operators.signature import Kernels, op

# The cube unit reads a transposed matrix where it lies.
CUBE = Kernels(takes_views=FAMILIES)
PRODUCTS = {"Mm": "mm", "Matmul": "matmul", "BatchMatMul": "bmm", "Mv": "mv"}
SUMS_OF_PRODUCTS = {"Addmm": "addmm", "Addbmm": "addbmm", "Baddbmm": "baddbmm"}

ROWS = [
    *(
        op(name, "x, y, out, _cube_math: int8", f"torch.{aten}", kernels=CUBE)
        for name, aten in PRODUCTS.items()
    ),
    *(
        op(
            name,
            "x, a, b, beta: Scalar, alpha: Scalar, out, _cube_math: int8",
            f"torch.{aten}(x, a, b, beta=beta, alpha=alpha)",
            in_place=name == "Addmm",
            kernels=CUBE,
        )
        for name, aten in SUMS_OF_PRODUCTS.items()
    ),
    op(
        "Addmv",
        "x, a, b, alpha: Scalar, beta: Scalar, out, _cube_math: int8",
        "torch.addmv(x, a, b, beta=beta, alpha=alpha)",
    ),
    op(
        "Addr",
        "x, a, b, beta: Scalar, alpha: Scalar, out",
        "torch.addr(x, a, b, beta=beta, alpha=alpha)",
        in_place=True,
    ),
    op("Dot", "x, y, out", "torch.dot"),
    op("Trace", "x, out", "torch.trace"),
    op("Inverse", "x, out", "torch.inverse"),
    op("LinalgCross", "x, y, dim: int, out", "torch.linalg_cross(x, y, dim=dim)"),
    op("LinalgCholesky", "x, upper: bool, out", "torch.linalg_cholesky(x, upper=upper)"),
    op(
        "LinalgQr",
        "x, mode: int, q: Out, r: Out",
        'torch.linalg_qr(x, ["reduced", "complete", "r"][mode])',
    ),
    op(
        "Svd",
        "x, full: bool, with_vectors: bool, values: Out, left: Out, right: Out",
        """
        u, s, vh = torch._linalg_svd(x, full, with_vectors)
        return s, u if with_vectors else None, vh.transpose(-1, -2) if with_vectors else None
        """,
    ),
    op("Slogdet", "x, sign: Out, out", "torch.slogdet"),
    op(
        "TriangularSolve",
        "x, matrix, upper: bool, transposed: bool, unit: bool, out, copy: Out",
        "torch.triangular_solve",
    ),
    op("Cdist", "x, y, order: float, _mode: int, out", "torch.cdist"),
]
