"""Random numbers. Each value depends only on the seed, the offset and its place, as on a card.

The values are not those of a card: CANN does not document its generators.
"""

from acl_sim.operators.signature import Operator, op

STATE = "seed: int, offset: int"
KINDS = {"Tensor": "Tensor", "Float": "float"}
DRAWS = """
def uniform(like: Tensor, low: float, high: float, seed: int, offset: int):
    values = sim.uniform(like.size(), seed, offset).mul_(high - low).add_(low).to(like.dtype)
    # Rounding to a short type can reach the upper end, which is excluded.
    return values.masked_fill_(values >= high, low)

def integers(sizes: List[int], low: int, high: int, seed: int, offset: int):
    steps = torch.floor(sim.uniform(sizes, seed, offset) * (float(high) - float(low)))
    return torch.clamp((steps + float(low)).long(), low, high - 1)

def natural_limit(like: Tensor):
    # One above the largest whole number up to which the type counts exactly.
    if not like.is_floating_point():
        bits = 8 * like.element_size() - int(like.is_signed())
        return 2 if torch.full([], 2, dtype=like.dtype) == 1 else (1 << min(bits, 62))
    limit = 1
    while limit < (1 << 53) and int(torch.full([], limit + 1, dtype=like.dtype)) == limit + 1:
        limit *= 2
    return limit + 1

def choose(weights: Tensor, count: int, replace: bool, seed: int, offset: int):
    if replace:
        ends = weights.double().cumsum(-1)
        spots = sim.uniform(weights.size()[:-1] + [count], seed, offset) * ends[..., -1:]
        return torch.searchsorted(ends, spots)
    # The first to finish in a race of exponential times.
    return torch.topk(weights / -torch.log(sim.uniform(weights.size(), seed, offset)), count)[1]
"""
# A dropout mask has one bit for each element, the lowest first, and 1 keeps the element.
MASKS = """
def bit_values():
    return torch.pow(2, torch.arange(8))

def make_mask(mask: Tensor, p: float, seed: int, offset: int):
    keeps = sim.uniform([mask.numel(), 8], seed, offset) >= p
    return (keeps * bit_values()).sum(1)

def apply_mask(x: Tensor, mask: Tensor, p: float):
    keeps = torch.bitwise_and(mask.reshape(-1, 1), bit_values()) != 0
    scale = 0.0 if p == 1.0 else 1.0 / (1.0 - p)
    return x * keeps.flatten()[: x.numel()].reshape(x.size()) * scale
"""


def drawing(name: str, signature: str, body: str, uses: str = DRAWS) -> list[Operator]:
    """The operator, and the form for graphs, which reads its seed and offset from the card."""
    in_graph = f"seed, offset = int(seeds), int(offsets) + offset_in_graph\nreturn {body}"
    return [
        *op(name, signature.replace("STATE", STATE), body, uses=uses),
        *op(
            f"{name}Tensor",
            signature.replace("STATE", "seeds, offsets, offset_in_graph: int"),
            in_graph,
            uses=uses,
        ),
    ]


ROWS = [
    drawing(
        "InplaceNormal",
        "x: Out, mean: float, std: float, STATE",
        "sim.normal(x.size(), seed, offset).mul_(std).add_(mean)",
    ),
    drawing(
        "InplaceUniform",
        "x: Out, low: double, high: double, STATE",
        "uniform(x, low, high, seed, offset)",
    ),
    drawing(
        "InplaceRandom",
        "x: Out, low: int, high: int, STATE",
        "integers(x.size(), low, high, seed, offset)",
    ),
    drawing(
        "InplaceRandomWithoutFromTo",
        "x: Out, STATE",
        "integers(x.size(), 0, natural_limit(x), seed, offset)",
    ),
    drawing(
        "Multinomial",
        "x, count: int, replace: bool, STATE, out",
        "choose(x, count, replace, seed, offset)",
    ),
    *(
        op(name, f"x: Out, p: {kind}, {STATE}", "sim.uniform(x.size(), seed, offset) < p")
        for name, kind in [("InplaceBernoulli", "Scalar"), ("InplaceBernoulliTensor", "Tensor")]
    ),
    *(
        op(
            f"Normal{mean}{std}",
            f"mean: {KINDS[mean]}, std: {KINDS[std]}, {STATE}, out",
            "sim.normal(out.size(), seed, offset) * std + mean",
        )
        for mean in KINDS
        for std in KINDS
    ),
    op(
        "SimThreadExponential",
        f"x: Out, _count: int, rate: double, {STATE}",
        "-torch.log(sim.uniform(x.size(), seed, offset)) / rate",
    ),
    op(
        "StatelessExponentialTensor",
        "x: Out, seeds, offsets, offset_in_graph: int, rate: double",
        "-torch.log(sim.uniform(x.size(), int(seeds), int(offsets) + offset_in_graph)) / rate",
    ),
    op("Randperm", f"n: int, {STATE}, out", "torch.argsort(sim.uniform([n], seed, offset))"),
    drawing(
        "DropoutGenMaskV2",
        "shape: int[], p: double, STATE, dtype: dtype, out",
        "make_mask(out, p, seed, offset)",
        uses=MASKS,
    ),
    op("DropoutDoMask", "x, mask, p: double, out", "apply_mask(x, mask, p)", uses=MASKS),
    drawing(
        "DropoutV3",
        "x, noise_shape: Tensor?, p: double, STATE, out, mask: Out",
        "apply_mask(x, make_mask(mask, p, seed, offset), p), make_mask(mask, p, seed, offset)",
        uses=MASKS,
    ),
    op(
        "DropoutV3Grad",
        "x, mask, scale: double, out",
        "apply_mask(x, mask, 0.0) * scale",
        uses=MASKS,
    ),
]
