"""Random numbers. Each value depends only on the seed, the offset and its place, as on a card.

The values are not those of a card: CANN does not document its generators.
"""

from __future__ import annotations

from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.signature import ABSENT, op


def uniform(like: Tensor, low: float, high: float, seed: int, offset: int) -> Tensor:
    values = sim.uniform(like.size(), seed, offset).mul_(high - low).add_(low).to(like.dtype)
    # Rounding to a short type can reach the upper end, which is excluded.
    return values.masked_fill_(values >= high, low)


def integers(like: Tensor, low: int, high: int, seed: int, offset: int) -> Tensor:
    steps = torch.floor(sim.uniform(like.size(), seed, offset) * (float(high) - float(low)))
    values = torch.clamp((steps + float(low)).long(), low, high - 1)
    if not like.is_floating_point():
        return values
    # Rounding to a short type can leave the range, by one step of that type.
    rounded = values.to(like.dtype)
    is_outside = (rounded.double() < low) | (rounded.double() >= high)
    middle = torch.full_like(rounded, (float(low) + float(high - 1)) / 2)
    return torch.where(is_outside, torch.nextafter(rounded, middle), rounded)


def natural_limit(like: Tensor) -> int:
    # One above the largest whole number up to which the type counts exactly.
    if not like.is_floating_point():
        bits = 8 * like.element_size() - int(like.is_signed())
        return 2 if torch.full([], 2, dtype=like.dtype) == 1 else (1 << min(bits, 62))
    limit = 1
    while limit < (1 << 53) and int(torch.full([], limit + 1, dtype=like.dtype)) == limit + 1:
        limit *= 2
    return limit + 1


def choose(weights: Tensor, count: int, replace: bool, seed: int, offset: int) -> Tensor:
    if replace:
        ends = weights.double().cumsum(-1)
        sizes = list(weights.size())
        sizes[-1] = count
        spots = sim.uniform(sizes, seed, offset) * ends[..., -1:]
        return torch.searchsorted(ends, spots)
    # The first to finish in a race of exponential times.
    return torch.topk(weights / -torch.log(sim.uniform(weights.size(), seed, offset)), count)[1]


def bit_values() -> Tensor:
    return torch.pow(2, torch.arange(8))


def make_mask(mask: Tensor, p: float, seed: int, offset: int) -> Tensor:
    """A dropout mask has one bit for each element, the lowest first, and 1 keeps the element."""
    keeps = sim.uniform([mask.numel(), 8], seed, offset) >= p
    return (keeps * bit_values()).sum(1)


def apply_mask(x: Tensor, mask: Tensor, p: float) -> Tensor:
    keeps = torch.bitwise_and(mask.reshape(-1, 1), bit_values()) != 0
    scale = 0.0 if p == 1.0 else 1.0 / (1.0 - p)
    return x * keeps.flatten()[: x.numel()].reshape(x.size()) * scale


ROWS = [
    op(
        "InplaceNormal",
        "selfRef: Out, mean: float, std: float, seed: int, offset: int",
        "sim.normal(selfRef.size(), seed, offset).mul_(std).add_(mean)",
    ),
    op(
        "InplaceNormalTensor",
        "selfRef: Out, mean: float, std: float, seedTensor, offsetTensor, offset: int",
        "sim.normal(selfRef.size(), int(seedTensor), int(offsetTensor) + offset)"
        ".mul_(std).add_(mean)",
    ),
    op(
        "InplaceUniform",
        "selfRef: Out, from_: double, to: double, seed: int, offset: int",
        "uniform(selfRef, from_, to, seed, offset)",
        uses=[uniform],
    ),
    op(
        "InplaceUniformTensor",
        "selfRef: Out, from_: double, to: double, seedTensor, offsetTensor, offset: int",
        "uniform(selfRef, from_, to, int(seedTensor), int(offsetTensor) + offset)",
        uses=[uniform],
    ),
    op(
        "InplaceRandom",
        "selfRef: Out, from_: int, to: int, seed: int, offset: int",
        "integers(selfRef, from_, to, seed, offset)",
        uses=[integers],
    ),
    op(
        "InplaceRandomTensor",
        "selfRef: Out, from_: int, to: int, seedTensor, offsetTensor, offset: int",
        "integers(selfRef, from_, to, int(seedTensor), int(offsetTensor) + offset)",
        uses=[integers],
    ),
    op(
        "InplaceRandomWithoutFromTo",
        "selfRef: Out, seed: int, offset: int",
        "integers(selfRef, 0, natural_limit(selfRef), seed, offset)",
        uses=[integers, natural_limit],
    ),
    op(
        "InplaceRandomWithoutFromToTensor",
        "selfRef: Out, seedTensor, offsetTensor, offset: int",
        "integers(selfRef, 0, natural_limit(selfRef), int(seedTensor), int(offsetTensor) + offset)",
        uses=[integers, natural_limit],
    ),
    op(
        "Multinomial",
        "self, numsamples: int, replacement: bool, seed: int, offset: int, out",
        "choose(self, numsamples, replacement, seed, offset)",
        uses=[choose],
    ),
    op(
        "MultinomialTensor",
        "self, numsamples: int, replacement: bool, seedTensor, offsetTensor, offset: int, out",
        "choose(self, numsamples, replacement, int(seedTensor), int(offsetTensor) + offset)",
        uses=[choose],
    ),
    op(
        "InplaceBernoulli",
        "selfRef: Out, prob: Scalar, seed: int, offset: int",
        "sim.uniform(selfRef.size(), seed, offset) < prob",
    ),
    op(
        "InplaceBernoulliTensor",
        "selfRef: Out, prob, seed: int, offset: int",
        "sim.uniform(selfRef.size(), seed, offset) < prob",
    ),
    op(
        "NormalTensorTensor",
        "mean, std, seed: int, offset: int, out",
        "sim.normal(out.size(), seed, offset) * std + mean",
    ),
    op(
        "NormalTensorFloat",
        "mean, std: float, seed: int, offset: int, out",
        "sim.normal(out.size(), seed, offset) * std + mean",
    ),
    op(
        "NormalFloatTensor",
        "mean: float, std, seed: int, offset: int, out",
        "sim.normal(out.size(), seed, offset) * std + mean",
    ),
    op(
        "NormalFloatFloat",
        "mean: float, std: float, seed: int, offset: int, out",
        "sim.normal(out.size(), seed, offset) * std + mean",
    ),
    op(
        "SimThreadExponential",
        "selfRef: Out, count: int, lambda_: double, seed: int, offset: int",
        "-torch.log(sim.uniform(selfRef.size(), seed, offset)) / lambda_",
        ignored={"count": "the tensor's size says the same"},
    ),
    op(
        "StatelessExponentialTensor",
        "selfRef: Out, seedTensor, offsetTensor, offset: int, lambd: double",
        "-torch.log(sim.uniform(selfRef.size(), int(seedTensor), int(offsetTensor) + offset)) /"
        " lambd",
    ),
    op(
        "Randperm",
        "n: int, seed: int, offset: int, out",
        "torch.argsort(sim.uniform([n], seed, offset))",
    ),
    op(
        "DropoutGenMaskV2",
        "shape: int[], prob: double, seed: int, offset: int, probDataType: dtype, out",
        "make_mask(out, prob, seed, offset)",
        uses=[make_mask],
        ignored={
            "shape": "the mask's size says the same",
            "probDataType": "it only sets how a card rounds prob",
        },
    ),
    op(
        "DropoutGenMaskV2Tensor",
        "shape: int[], prob: double, seedTensor, offsetTensor, offset: int, probDataType: dtype, "
        "out",
        "make_mask(out, prob, int(seedTensor), int(offsetTensor) + offset)",
        uses=[make_mask],
        ignored={
            "shape": "the mask's size says the same",
            "probDataType": "it only sets how a card rounds prob",
        },
    ),
    op(
        "DropoutDoMask",
        "self, mask, prob: double, out",
        "apply_mask(self, mask, prob)",
        uses=[apply_mask],
        in_float32=True,
    ),
    op(
        "DropoutV3",
        "input, optionalNoiseShape: Tensor?, p: double, seed: int, offset: int, out, maskOut: Out",
        "apply_mask(input, make_mask(maskOut, p, seed, offset), p), make_mask(maskOut, p, seed,"
        " offset)",
        uses=[make_mask, apply_mask],
        in_float32=True,
        only={"optionalNoiseShape": ABSENT},
    ),
    op(
        "DropoutV3Tensor",
        "input, optionalNoiseShape: Tensor?, p: double, seedTensor, offsetTensor, offset: int, "
        "out, maskOut: Out",
        "apply_mask(input, make_mask(maskOut, p, int(seedTensor), int(offsetTensor) + offset), "
        "p), make_mask(maskOut, p, int(seedTensor), int(offsetTensor) + offset)",
        uses=[make_mask, apply_mask],
        in_float32=True,
        only={"optionalNoiseShape": ABSENT},
    ),
    op(
        "DropoutV3Grad",
        "gradY, mask, scale: double, gradX: Out",
        "apply_mask(gradY, mask, 0.0) * scale",
        uses=[apply_mask],
        in_float32=True,
    ),
]
