"""Matrix products with quantised operands, and with their axes in another order."""

from __future__ import annotations

from collections.abc import Collection

from acl_sim.operators.general.linear import CUBE, CUBE_MATH
from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.row.shapes import shape_of
from acl_sim.operators.serving.integers import saturated, scale_and_offset, values_of
from acl_sim.operators.serving.tiling import (
    require_between,
    require_modelled_type,
    require_same_type,
)
from acl_sim.operators.signature import ABSENT, op

# The cube unit counts an operand's contiguous axis in 16 bits.
MAX_INNER_AXIS = 65535


def dequantised_product(
    x: Tensor,
    weight: Tensor,
    scale: Tensor | None,
    token_scale: Tensor | None,
    bias: Tensor | None,
    out: Tensor,
) -> Tensor:
    """An integer bias comes before the scales, and any other after them."""
    exact = torch.matmul(values_of(x).double(), values_of(weight).double())
    if bias is not None and not bias.is_floating_point():
        exact = exact + bias
    if scale is None or out.dtype == torch.int32:
        return exact
    factor, offset = scale_and_offset(scale)
    result = exact.float() * factor
    if token_scale is not None:
        result = result * token_scale.reshape([-1, 1])
    if bias is not None and bias.is_floating_point():
        result = result + bias
    return saturated(result + offset, -128, 127) if out.dtype == torch.int8 else result


def quant_matmul(
    x1: Tensor,
    x2: Tensor,
    x1_scale: Tensor | None,
    x2_scale: Tensor,
    bias: Tensor | None,
    transpose_x1: bool,
    transpose_x2: bool,
    out: Tensor,
) -> Tensor:
    left = x1.transpose(-1, -2) if transpose_x1 else x1
    right = x2.transpose(-1, -2) if transpose_x2 else x2
    return dequantised_product(left, right, x2_scale, x1_scale, bias, out)


def operands_fit(
    x1: Tensor, x2: Tensor, transpose_x1: bool, transpose_x2: bool, out: Tensor
) -> None:
    """The k axes are equal, and neither operand's contiguous axis is longer than 65535."""
    if x1.dtype != torch.int8 or x2.dtype != torch.int8:
        return
    if x1.size(-2 if transpose_x1 else -1) != x2.size(-1 if transpose_x2 else -2):
        shapes = f"x1 has the shape {shape_of(x1)} and x2 {shape_of(x2)}"
        sim.refuse(f"{shapes}, but their k axes must be equal")
    for x in [x1, x2]:
        inner = x.size(-1 if x.stride(-1) == 1 else -2)
        if sim.chip() != "950" and inner > MAX_INNER_AXIS:
            sim.refuse(f"an operand's inner axis is {inner}, but may be at most {MAX_INNER_AXIS}")


def scales_fit(x1_scale: Tensor | None, x2_scale: Tensor, bias: Tensor | None, out: Tensor) -> None:
    """x2Scale has 1 or n elements, x1Scale has m, and the types of all three suit out's."""
    if x2_scale.dim() == 1 and x2_scale.numel() not in [1, out.size(-1)]:
        sim.refuse(f"x2Scale has {x2_scale.numel()} elements, but must have 1 or {out.size(-1)}")
    if sim.chip() == "950":
        return
    if x1_scale is not None:
        if x1_scale.dim() == 1 and x1_scale.numel() != out.size(-2):
            sim.refuse(f"x1Scale has {x1_scale.numel()} elements, but must have {out.size(-2)}")
        if out.dtype not in [torch.float16, torch.bfloat16]:
            sim.refuse(f"out is {sim.dtype(out)}, but with x1Scale must be float16 or bfloat16")
    if x2_scale.dtype == torch.bfloat16 and out.dtype not in [torch.bfloat16, torch.int32]:
        sim.refuse(f"x2Scale is bfloat16, but out is {sim.dtype(out)}")
    if bias is not None and bias.dtype != torch.int32 and out.dtype in [torch.int8, torch.int32]:
        sim.refuse(f"bias is {sim.dtype(bias)}, but must be int32 where out is {sim.dtype(out)}")


def product_is_modelled(
    x1: Tensor, x2: Tensor, x1_scale: Tensor | None, x2_scale: Tensor, x2_offset: Tensor | None
) -> None:
    """Only W8A8 and W4A4 are modelled, with a scale for each token, channel or tensor."""
    require_modelled_type("x1", x1, ["int8", "int32"])
    if x1.dtype != x2.dtype:
        sim.not_modelled("operands of two types")
    if x2.dtype == torch.int32 and sim.format(x2) == "FRACTAL_NZ":
        sim.not_modelled("int4 in FRACTAL_NZ")
    is_grouped = x2_scale.numel() != x2_scale.size(-1)
    if is_grouped or (x1_scale is not None and x1_scale.numel() != x1_scale.size(0)):
        sim.not_modelled("a scale for each group")
    if x2_offset is not None and x2_scale.is_floating_point():
        sim.not_modelled("x2Offset beside a floating-point x2Scale")


def restored_weight(weight: Tensor, scale: Tensor, offset: Tensor | None, group: int) -> Tensor:
    """A scale of several rows has one for each group of the k axis."""
    values = values_of(weight)
    rows = torch.arange(values.size(-2)) // (group if group > 0 else values.size(-2))
    if offset is not None:
        values = values + torch.atleast_2d(offset).index_select(0, rows)
    if scale.dtype == torch.float16:  # op-plugin's tests expect the sum to be rounded too
        values = values.half().float()
    restored: Tensor = values * torch.atleast_2d(scale).index_select(0, rows)
    return restored.to(scale.dtype).float()


def weight_quant_matmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None,
    quant_scale: Tensor | None,
    bias: Tensor | None,
    antiquant_group_size: int,
) -> Tensor:
    restored = restored_weight(weight, antiquant_scale, antiquant_offset, antiquant_group_size)
    result = torch.matmul(x.float(), restored)
    if bias is not None:
        result = result + bias
    if quant_scale is None:
        return result
    factor, offset = scale_and_offset(quant_scale)
    return saturated(result * factor + offset, -128, 127)


def weight_is_modelled(x: Tensor, weight: Tensor, antiquant_scale: Tensor) -> None:
    """Only int8 and int4 weights are modelled, with a scale of x's type."""
    require_modelled_type("weight", weight, ["int8", "int32"])
    if weight.dtype == torch.int32 and sim.format(weight) == "FRACTAL_NZ":
        sim.not_modelled("int4 in FRACTAL_NZ")
    require_modelled_type("antiquantScale", antiquant_scale, ["float16", "bfloat16"])
    require_same_type("antiquantScale", antiquant_scale, "x", x)


def transpose_batch_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor | None,
    perm_x1: list[int],
    perm_x2: list[int],
    perm_y: list[int],
    batch_split_factor: int,
) -> Tensor:
    product = torch.matmul(x1.permute(perm_x1).float(), x2.permute(perm_x2).float())
    rows = product.permute(perm_y).flatten(1)
    if scale is not None:
        factor, offset = scale_and_offset(scale)
        return saturated(rows * factor + offset, -128, 127)
    return rows.unflatten(1, [batch_split_factor, -1]).transpose(0, 1)


def require_order(name: str, order: list[int], allowed: list[list[int]]) -> None:
    if not any([order == each for each in allowed]):  # noqa: C419 (TorchScript)
        sim.refuse(f"{name} is {order}, but must be one of {allowed}")


def batches_fit(
    x1: Tensor,
    x2: Tensor,
    perm_x1: list[int],
    perm_x2: list[int],
    perm_y: list[int],
    batch_split_factor: int,
) -> None:
    """Once permuted, x1 is [B, M, K] and x2 [B, K, N]. batchSplitFactor divides B."""
    require_order("permX1", perm_x1, [[0, 1, 2], [1, 0, 2]])
    require_order("permX2", perm_x2, [[0, 1, 2], [0, 2, 1]])
    require_order("permY", perm_y, [[1, 0, 2]])
    require_between("the rank of x1", x1.dim(), 3, 3)
    require_between("the rank of x2", x2.dim(), 3, 3)
    left, right = [x1.size(axis) for axis in perm_x1], [x2.size(axis) for axis in perm_x2]
    if left[0] != right[0] or left[2] != right[1]:
        sim.refuse(f"x1 and x2 are {left} and {right} once permuted, but B and K must be equal")
    if batch_split_factor <= 0 or left[0] % batch_split_factor != 0:
        sim.refuse(f"batchSplitFactor is {batch_split_factor}, but must divide {left[0]}")


QUANT_MATMUL = (
    "x1, x2, x1Scale: Tensor?, x2Scale, yScale: Tensor?, x1Offset: Tensor?, x2Offset: Tensor?, "
    "yOffset: Tensor?, bias: Tensor?, transposeX1: bool, transposeX2: bool, groupSize: int, out"
)
UNGROUPED: dict[str, Collection[object]] = {
    "yScale": ABSENT,
    "x1Offset": ABSENT,
    "yOffset": ABSENT,
    "groupSize": [0],
}
WEIGHT_QUANT = (
    "x, weight, antiquantScale, antiquantOffsetOptional: Tensor?, quantScaleOptional: Tensor?, "
    "quantOffsetOptional: Tensor?, biasOptional: Tensor?, antiquantGroupSize: int32"
)
IN_THE_SCALE = "a 64-bit scale holds it already"

ROWS = [
    *(
        op(
            name,
            QUANT_MATMUL,
            quant_matmul,
            rules=[operands_fit, scales_fit, product_is_modelled],
            only=UNGROUPED,
            ignored={"x2Offset": IN_THE_SCALE},
            kernels=CUBE,
        )
        for name in ("QuantMatmulV5", "QuantMatmulWeightNz")
    ),
    op(
        "WeightQuantBatchMatmulV2",
        f"{WEIGHT_QUANT}, y: Out",
        weight_quant_matmul,
        rules=[weight_is_modelled],
        ignored={"quantOffsetOptional": IN_THE_SCALE},
        kernels=CUBE,
    ),
    *(
        op(
            name,
            "x1, x2, bias: Tensor?, scale: Tensor?, permX1: int[], permX2: int[], permY: int[], "
            "cubeMathType: int8, batchSplitFactor: int32, out",
            transpose_batch_matmul,
            rules=[batches_fit],
            only={"bias": ABSENT},
            ignored=CUBE_MATH,
        )
        for name in ("TransposeBatchMatMul", "TransposeBatchMatMulWeightNz")
    ),
]
