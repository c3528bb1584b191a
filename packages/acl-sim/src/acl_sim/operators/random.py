"""Random numbers. Each value depends only on the seed, the offset and its place, as on a card.

The values are not those of a card: CANN does not document its generators.
"""

from acl_sim.operators.signature import Operator, op

DRAWS = """
def normal(sizes: List[int], seed: int, offset: int):
    return torch.special_ndtri(sim.uniform(sizes, seed, offset))

def uniform(like: Tensor, low: float, high: float, seed: int, offset: int):
    values = (sim.uniform(like.size(), seed, offset) * (high - low) + low).to(like.dtype)
    # Rounding to a short type can reach the upper end, which is excluded.
    return values.masked_fill(values >= high, low)

def integers(sizes: List[int], low: int, high: int, seed: int, offset: int):
    steps = torch.floor(sim.uniform(sizes, seed, offset) * (float(high) - float(low)))
    return torch.clamp((steps + float(low)).long(), low, high - 1)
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
        *op(name, signature.replace("STATE", "seed: int, offset: int"), body, uses=uses),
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
        "normal(x.size(), seed, offset) * std + mean",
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
        "DropoutGenMaskV2",
        "shape: int[], p: double, STATE, dtype: dtype, out",
        "make_mask(out, p, seed, offset)",
        uses=MASKS,
    ),
    op("DropoutDoMask", "x, mask, p: double, out", "apply_mask(x, mask, p)", uses=MASKS),
    op(
        "DropoutV3",
        "x, noise_shape: Tensor?, p: double, seed: int, offset: int, out, mask: Out",
        """
        bits = make_mask(mask, p, seed, offset)
        return apply_mask(x, bits, p), bits
        """,
        uses=MASKS,
    ),
]
