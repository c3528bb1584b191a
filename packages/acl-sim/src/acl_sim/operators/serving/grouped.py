"""The experts' products: each group of rows has a weight of its own.

Rows beyond the last group are left as they are, as on a card.
"""

from __future__ import annotations

from collections.abc import Collection

from acl_sim.operators.general.linear import CUBE
from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.row.shapes import shape_of
from acl_sim.operators.serving.integers import by_token, values_of
from acl_sim.operators.serving.products import dequantised_product, restored_weight
from acl_sim.operators.serving.tiling import require_between, require_modelled_type
from acl_sim.operators.signature import ABSENT, ints, op

# The values of groupListType, groupType and actType.
CUMULATIVE, COUNTS, PAIRS = 0, 1, 2
BY_K = 2
RELU, GELU_TANH, FAST_GELU, SILU = 1, 2, 4, 5
MAX_GROUPS = 1024
MAX_SWIGLU_WIDTH = 10240


def groups_of(group_list: Tensor, list_type: int, rows: int) -> list[tuple[int, int, int]]:
    """The expert, the first row and the number of rows of each group."""
    groups: list[tuple[int, int, int]] = []
    entries = ints(group_list)
    start = 0
    for i in range(group_list.size(0)):
        expert = entries[2 * i] if list_type == PAIRS else i
        count = entries[2 * i + 1] if list_type == PAIRS else entries[i]
        if list_type == CUMULATIVE:
            count -= start
        if count < 0 or start + count > rows:
            sim.refuse(f"groupList puts group {i} at rows {start} to {start + count} of {rows}")
        groups.append((expert, start, count))
        start += count
    return groups


def of_expert(tensors: list[Tensor], expert: int, is_stacked: bool) -> Tensor | None:
    if len(tensors) == 0 or tensors[0].numel() == 0:
        return None
    return tensors[0][expert] if is_stacked else tensors[expert]


def activated(x: Tensor, act_type: int) -> Tensor:
    result: Tensor = x
    if act_type == RELU:
        result = x.relu()
    elif act_type == GELU_TANH:
        result = aten.gelu(x, approximate="tanh")
    elif act_type == FAST_GELU:
        result = x * torch.sigmoid(1.702 * x)
    elif act_type == SILU:
        result = aten.silu(x)
    return result


def float_product(
    x: Tensor, weight: Tensor, scale: Tensor | None, offset: Tensor | None, bias: Tensor | None
) -> Tensor:
    values = values_of(weight)
    if scale is not None:
        group = values.size(0) // scale.size(0) if scale.dim() > 1 else 0
        values = restored_weight(weight, scale, offset, group)
    product = torch.matmul(x.float(), values)
    return product if bias is None else product + bias


def grouped_matmul(
    x: list[Tensor],
    weight: list[Tensor],
    bias: list[Tensor],
    scale: list[Tensor],
    antiquant_scale: list[Tensor],
    antiquant_offset: list[Tensor],
    per_token_scale: list[Tensor],
    group_list: Tensor | None,
    group_type: int,
    group_list_type: int,
    act_type: int,
    out: list[Tensor],
) -> tuple[list[Tensor], None, None]:
    if group_list is not None and len(x) == 1:
        groups = groups_of(group_list, group_list_type, x[0].size(1 if group_type == BY_K else 0))
    else:
        counts = torch.tensor([each.size(0) for each in x])
        groups = groups_of(counts, COUNTS, int(counts.sum()))
    is_stacked = weight[0].dim() == 3
    for expert, start, count in groups:
        if group_type == BY_K:
            right = weight[0].narrow(0, start, count) if len(weight) == 1 else weight[expert]
            product = torch.matmul(x[0].narrow(1, start, count).float(), right.float())
            (out[0][expert] if len(out) == 1 else out[expert]).copy_(product)
        elif count > 0:
            left = x[0].narrow(0, start, count) if len(x) == 1 else x[expert]
            right = weight[0][expert] if is_stacked else weight[expert]
            target = out[0].narrow(0, start, count) if len(out) == 1 else out[expert]
            shift = of_expert(bias, expert, is_stacked)
            if left.is_floating_point():
                factor = of_expert(antiquant_scale, expert, is_stacked)
                offset = of_expert(antiquant_offset, expert, is_stacked)
                product = float_product(left, right, factor, offset, shift)
            else:
                factor = of_expert(scale, expert, is_stacked)
                tokens = of_expert(per_token_scale, 0, False)
                tokens = None if tokens is None else tokens.narrow(0, start, count)
                product = dequantised_product(left, right, factor, tokens, shift, target)
            target.copy_(activated(product, act_type))
    return out, None, None


def grouped_by_ends(
    x: list[Tensor],
    weight: list[Tensor],
    bias: list[Tensor],
    scale: list[Tensor],
    antiquant_scale: list[Tensor],
    antiquant_offset: list[Tensor],
    group_list: list[int] | None,
    y: list[Tensor],
) -> list[Tensor]:
    """The first version, whose groups are given on the host."""
    ends: Tensor | None = None
    if group_list is not None and len(group_list) > 0:
        ends = torch.tensor(group_list)
    no_scales: list[Tensor] = []
    return grouped_matmul(
        x, weight, bias, scale, antiquant_scale, antiquant_offset, no_scales, ends, 0, 0, 0, y
    )[0]


def groups_fit(
    x: list[Tensor], weight: list[Tensor], group_list: Tensor | None, group_type: int
) -> None:
    """groupList has an entry for each of at most 1024 experts, and the k axes are equal."""
    if len(x) == 0 or len(weight) == 0:
        sim.refuse("x or weight is an empty list")
    if group_list is None and len(x) == 1 and weight[0].dim() == 3:
        sim.refuse("groupList is null, but one x and one stacked weight need it")
    if group_list is not None:
        require_between("the length of groupList", group_list.size(0), 0, MAX_GROUPS)
        if (
            group_list.dim() == 1
            and weight[0].dim() == 3
            and group_list.size(0) != weight[0].size(0)
        ):
            sim.refuse(
                f"groupList has {group_list.size(0)} entries for {weight[0].size(0)} experts"
            )
    is_packed = weight[0].dtype == torch.int32
    if group_type != BY_K and not is_packed and x[0].size(-1) != weight[0].size(-2):
        shapes = f"x has the shape {shape_of(x[0])} and weight {shape_of(weight[0])}"
        sim.refuse(f"{shapes}, but their k axes must be equal")
    is_unquantised = x[0].is_floating_point() and weight[0].is_floating_point()
    if is_unquantised and sim.chip() != "950" and x[0].dtype != weight[0].dtype:
        sim.refuse(f"weight is {sim.dtype(weight[0])}, but x is {sim.dtype(x[0])}")


def types_are_modelled(x: list[Tensor], weight: list[Tensor], scale: list[Tensor]) -> None:
    """W4A8, types of 8 bits other than int8, and int4 in FRACTAL_NZ are not modelled."""
    require_modelled_type("x", x[0], ["float32", "float16", "bfloat16", "int8", "int32"])
    require_modelled_type("weight", weight[0], ["float32", "float16", "bfloat16", "int8", "int32"])
    if not x[0].is_floating_point() and x[0].dtype != weight[0].dtype:
        sim.not_modelled("int8 activations beside int4 weights")
    if weight[0].dtype == torch.int32 and sim.format(weight[0]) == "FRACTAL_NZ":
        sim.not_modelled("int4 in FRACTAL_NZ")
    if len(scale) > 0 and scale[0].dim() > 2 and scale[0].size(1) > 1:
        sim.not_modelled("a scale for each group of the k axis")


def from_fractals(weight: Tensor) -> Tensor:
    """[N / 32, K / 16, 16, 32] holds a [K, N] matrix."""
    if weight.dim() < 4:
        return weight
    return weight.permute([1, 2, 0, 3]).flatten(2).flatten(0, 1)


def grouped_swiglu_quant(
    x: Tensor,
    weight: list[Tensor],
    weight_scale: list[Tensor],
    x_scale: Tensor,
    group_list: Tensor,
    group_list_type: int,
    output: Tensor,
    output_scale: Tensor,
) -> tuple[Tensor, Tensor]:
    is_stacked = weight[0].dim() in [3, 5]
    for expert, start, count in groups_of(group_list, group_list_type, x.size(0)):
        if count > 0:
            right = from_fractals(weight[0][expert] if is_stacked else weight[expert])
            factor = of_expert(weight_scale, expert, is_stacked)
            left, tokens = x.narrow(0, start, count), x_scale.narrow(0, start, count)
            product = dequantised_product(left, right, factor, tokens, None, output_scale)
            gate, value = product.chunk(2, -1)
            values, scales = by_token(aten.silu(gate) * value, output)
            output.narrow(0, start, count).copy_(values)
            output_scale.narrow(0, start, count).copy_(scales)
    return output, output_scale


def swiglu_fits(x: Tensor, weight: list[Tensor], x_scale: Tensor, output: Tensor) -> None:
    """xScale has a value for each row, and before the 950 a weight has at most 10240 columns."""
    if x_scale.size(0) != x.size(0):
        sim.refuse(f"xScale has {x_scale.size(0)} rows, but x has {x.size(0)}")
    if sim.chip() != "950":
        require_between("the width of weight", 2 * output.size(-1), 0, MAX_SWIGLU_WIDTH)


def swiglu_is_modelled(x: Tensor, weight: list[Tensor], output: Tensor) -> None:
    """Only W8A8 is modelled."""
    require_modelled_type("x", x, ["int8"])
    require_modelled_type("weight", weight[0], ["int8"])
    if output.element_size() != 1 and sim.dtype(output) != "float32":
        require_modelled_type("output", output, ["int8"])


ACTIVATION_INPUTS = "activationInput activationQuantScale activationQuantOffset"
LISTS = "bias scale offset antiquantScale antiquantOffset"


def lists(names: str) -> str:
    return ", ".join(f"{name}Optional: Tensor[]" for name in names.split())


INPUTS = (
    f"x: Tensor[], weight: Tensor[], {lists(LISTS)}, perTokenScaleOptional: Tensor[], "
    f"groupListOptional: Tensor?, {lists(ACTIVATION_INPUTS)}, splitItem: int, groupType: int, "
    "groupListType: int, actType: int"
)
RESULTS = "out: Out[], activationFeatureOutOptional: Out[], dynQuantScaleOutOptional: Out[]"
ONLY: dict[str, Collection[object]] = {
    f"{name}Optional": ABSENT for name in ["offset", *ACTIVATION_INPUTS.split()]
}
ALLOWED: dict[str, Collection[object]] = {
    "splitItem": range(4),
    "groupType": [-1, 0, BY_K],
    "groupListType": [CUMULATIVE, COUNTS, PAIRS],
    "actType": [0, RELU, GELU_TANH, FAST_GELU, SILU],
}
SPLIT = {"splitItem": "the lengths of x and out say the same"}
TUNING = "it only affects speed"

ROWS = [
    op(
        "GroupedMatmul",
        f"x: Tensor[], weight: Tensor[], {lists(LISTS)}, groupListOptional: int[]?, "
        "splitItem: int, y: Out[]",
        grouped_by_ends,
        rules=[types_are_modelled],
        allowed={"splitItem": range(4)},
        only={"offsetOptional": ABSENT},
        ignored=SPLIT,
        kernels=CUBE,
    ),
    op(
        "GroupedMatmulV4",
        f"{INPUTS}, {RESULTS}",
        grouped_matmul,
        rules=[groups_fit, types_are_modelled],
        allowed=ALLOWED,
        only=ONLY,
        ignored=SPLIT,
        kernels=CUBE,
    ),
    op(
        "GroupedMatmulV5",
        f"{INPUTS}, tuningConfigOptional: int[]?, {RESULTS}",
        grouped_matmul,
        rules=[groups_fit, types_are_modelled],
        allowed=ALLOWED,
        only=ONLY,
        ignored={**SPLIT, "tuningConfigOptional": TUNING},
        kernels=CUBE,
    ),
    op(
        "GroupedMatmulWeightNz",
        f"{INPUTS}, tuningConfigOptional: int[]?, quantGroupSize: int, {RESULTS}",
        grouped_matmul,
        rules=[groups_fit, types_are_modelled],
        allowed=ALLOWED,
        only={**ONLY, "quantGroupSize": [0]},
        ignored={**SPLIT, "tuningConfigOptional": TUNING},
        kernels=CUBE,
    ),
    *(
        op(
            name,
            "x, weight: Tensor[], weightScale: Tensor[], weightAssistMatrix: Tensor[], "
            "bias: Tensor?, xScale, smoothScale: Tensor?, groupList, dequantMode: int, "
            "dequantDtype: int, quantMode: int, groupListType: int, tuningConfig: int[]?, "
            "output: Out, outputScale: Out",
            grouped_swiglu_quant,
            rules=[swiglu_fits, swiglu_is_modelled],
            allowed={"groupListType": [CUMULATIVE, COUNTS]},
            only={
                "weightAssistMatrix": ABSENT,
                "bias": ABSENT,
                "smoothScale": ABSENT,
                "dequantMode": [0],
                "dequantDtype": [0],
                "quantMode": [0],
            },
            ignored={"tuningConfig": TUNING},
            kernels=CUBE,
        )
        for name in ("GroupedMatmulSwigluQuantV2", "GroupedMatmulSwigluQuantWeightNzV2")
    ),
]
