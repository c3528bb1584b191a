"""What --shapes-only does in place of a body that it leaves out.

An outline takes a row's parameters as a body does, and may read the values of integer tensors only.
It checks the indices, as the body would have, or gives the integer results that steer a program.
It returns nothing, or a value for each written parameter, with None for those that stay uncomputed.
"""

from __future__ import annotations

from enum import Enum, auto

from acl_sim.operators.row.language import Tensor, torch
from acl_sim.operators.row.model import Function, Operator
from acl_sim.operators.row.places import require_within
from acl_sim.operators.serving.grouped import BY_K, groups_of
from acl_sim.operators.serving.routing import UNQUANTISED, init_routing, order_of


class Role(Enum):
    COMPUTES = auto()
    CHOOSES = auto()
    """It picks indices by floating-point values. Without those, its outline picks them evenly."""
    FILLS = auto()
    """With zeros, unless it has a `value`. Zeros are real at any size, and take no memory."""
    CONVERTS = auto()
    """Zeros stay zeros."""
    DRAWS_A_MASK = auto()
    """That is floating-point work, whatever the mask's type."""
    REPLACES_PLACES = auto()
    """It leaves the rest of its first tensor alone, unless `accumulate` or `reduce` is set."""


def balanced(choices: int, dim: int, out: Tensor) -> Tensor:
    """Each row of `out` along `dim` takes the next few choices, in turn.

    The first is the middle one, since the tokens that end a text lie at the ends of a vocabulary.
    """
    rows = torch.atleast_1d(out).transpose(dim, -1)
    count = rows.size(-1)
    step = count if count < choices else 1
    firsts = torch.arange(rows.numel() // max(count, 1)).unsqueeze(1) * step + choices // 2
    chosen = (firsts + torch.arange(count)).remainder_(max(choices, 1))
    return chosen.view(rows.size()).transpose(dim, -1)


def length_of_axis(x: Tensor, dim: int) -> int:
    return x.size(dim) if x.dim() > 0 else 1


def top_k(self: Tensor, dim: int, indices_out: Tensor) -> tuple[None, Tensor]:
    return None, balanced(length_of_axis(self, dim), dim, indices_out)


def best_index(self: Tensor, dim: int, out: Tensor) -> Tensor:
    return balanced(length_of_axis(self, dim), -1, out.unsqueeze(-1))


def best_value(self: Tensor, dim: int, indices: Tensor) -> tuple[None, Tensor]:
    return None, best_index(self, dim, indices)


def samples(self: Tensor, out: Tensor) -> Tensor:
    return balanced(self.size(-1), -1, out)


def gated_experts(x: Tensor, expert_idx_out: Tensor) -> tuple[None, Tensor, None]:
    return None, balanced(x.size(-1), -1, expert_idx_out), None


def gated_experts_and_rows(
    x: Tensor, k: int, expert_idx_out: Tensor
) -> tuple[None, Tensor, Tensor]:
    rows = torch.arange(expert_idx_out.numel()).reshape([k, -1]).t()
    return None, balanced(x.size(-1), -1, expert_idx_out), rows


def permuted_indices(indices: Tensor) -> tuple[None, Tensor]:
    return None, order_of(order_of(indices.flatten()))


def routed_indices(
    expert_idx: Tensor,
    expert_capacity: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_num_type: int,
    expert_tokens_num_flag: bool,
    active_expert_range: list[int] | None,
    row_idx_type: int,
    expanded_x_out: Tensor,
    expert_tokens_count_or_cumsum_out: Tensor,
) -> tuple[None, Tensor, Tensor | None, None]:
    """The body itself, on tokens of one feature."""
    _, rows, tally, _ = init_routing(
        torch.zeros([expert_idx.size(0), 1]),
        expert_idx,
        None,
        None,
        expert_capacity,
        expert_num,
        drop_pad_mode,
        expert_tokens_num_type,
        expert_tokens_num_flag,
        UNQUANTISED,
        active_expert_range,
        row_idx_type,
        torch.zeros([expanded_x_out.numel() // max(expanded_x_out.size(-1), 1), 1]),
        expert_tokens_count_or_cumsum_out,
        torch.zeros([0]),
    )
    return None, rows, tally, None


def selected_shape(self: Tensor, mask: Tensor) -> Tensor:
    chosen = torch.broadcast_tensors([self, mask != 0])[1]
    return torch.zeros([1]).expand([int(chosen.count_nonzero())])


def index_is_inside(self: Tensor, dim: int, index: Tensor) -> None:
    require_within("index", index, 0, length_of_axis(self, dim))


def copied_index_is_inside(self_ref: Tensor, dim: int, index: Tensor) -> None:
    index_is_inside(self_ref, dim, index)


def tokens_are_inside(weight: Tensor, indices: Tensor) -> None:
    require_within("indices", indices, 0, weight.size(0))


def targets_are_classes(self: Tensor, target: Tensor, ignore_index: int) -> None:
    counted = target.masked_select(target != ignore_index)
    require_within("target", counted, 0, self.size(min(self.dim() - 1, 1)))


def groups_are_inside(
    x: list[Tensor], group_list: Tensor | None, group_type: int, group_list_type: int
) -> None:
    if group_list is not None and len(x) == 1:
        groups_of(group_list, group_list_type, x[0].size(1 if group_type == BY_K else 0))


Outline = tuple[Role, Function | None]

# Other indices are checked by `places`.
_BY_NAMES: dict[str, Outline] = {
    "Topk TopkV2 Sort": (Role.CHOOSES, top_k),
    "ArgMax ArgMin": (Role.CHOOSES, best_index),
    "MaxDim MinDim": (Role.CHOOSES, best_value),
    "Multinomial MultinomialTensor": (Role.CHOOSES, samples),
    "MoeGatingTopK": (Role.CHOOSES, gated_experts),
    "MoeGatingTopKSoftmax": (Role.CHOOSES, gated_experts_and_rows),
    "MoeTokenPermute": (Role.COMPUTES, permuted_indices),
    "MoeInitRoutingV3": (Role.COMPUTES, routed_indices),
    "MaskedSelect": (Role.COMPUTES, selected_shape),
    "Embedding": (Role.COMPUTES, tokens_are_inside),
    "NLLLoss NLLLoss2d": (Role.COMPUTES, targets_are_classes),
    "GroupedMatmulV4 GroupedMatmulV5 GroupedMatmulWeightNz": (Role.COMPUTES, groups_are_inside),
    "Gather IndexSelect IndexAdd ScatterAdd ScatterReduce InplaceScatterReduce": (
        Role.COMPUTES,
        index_is_inside,
    ),
    "Scatter InplaceScatter ScatterValue InplaceScatterValue": (
        Role.REPLACES_PLACES,
        index_is_inside,
    ),
    "IndexCopy InplaceIndexCopy": (Role.REPLACES_PLACES, copied_index_is_inside),
    "IndexPutImpl IndexFill InplaceIndexFill ScatterNdUpdate": (Role.REPLACES_PLACES, None),
    "InplaceZero InplaceFillScalar ForeachZeroInplace": (Role.FILLS, None),
    "Cast InplaceCopy": (Role.CONVERTS, None),
    "DropoutGenMaskV2 DropoutGenMaskV2Tensor InplaceBernoulli": (Role.DRAWS_A_MASK, None),
}
OUTLINES = {f"aclnn{name}": row for names, row in _BY_NAMES.items() for name in names.split()}
# Of an indexing call, the tensors that hold no indices.
PLACED = {"self", "selfRef", "varRef", "src", "source", "values", "updates"}


def outline_of(operator: Operator) -> Outline:
    """A user's row may replace one of these with another signature."""
    plain = (Role.COMPUTES, None)
    return plain if operator.is_users else OUTLINES.get(operator.name, plain)
