"""Rotary position embeddings that turn the query and the key in one call."""

from __future__ import annotations

from acl_sim.operators.general.attention import turned
from acl_sim.operators.row.language import Tensor, sim, torch
from acl_sim.operators.serving.tiling import (
    refuse,
    require_between,
    require_multiple,
    require_same_type,
)
from acl_sim.operators.signature import op

# The values of layout.
BSND, TND = 1, 4
INTERLEAVED_SECTIONS = 1


def rotated(x: Tensor, cos: Tensor, sin: Tensor, mode: str) -> Tensor:
    """Features beyond those of `cos` pass unchanged."""
    part = x[..., : cos.size(-1)].float()
    if mode == "quarter":
        quarter_turn = turned(part.unflatten(-1, [2, -1]), 0).flatten(-2)
    else:
        quarter_turn = turned(part, 0 if mode == "half" else 1)
    return torch.cat([part * cos + quarter_turn * sin, x[..., cos.size(-1) :].float()], -1)


def apply_rotary(
    query_ref: Tensor, key_ref: Tensor, cos: Tensor, sin: Tensor, rotary_mode: str
) -> tuple[Tensor, Tensor]:
    return rotated(query_ref, cos, sin, rotary_mode), rotated(key_ref, cos, sin, rotary_mode)


def rotary_fits(
    query_ref: Tensor, key_ref: Tensor, cos: Tensor, layout: int, rotary_mode: str
) -> None:
    """All have one type. Before the 950: BSND or TND, "half", and a head size of 64 or 128."""
    require_same_type("keyRef", key_ref, "queryRef", query_ref)
    require_same_type("cos", cos, "queryRef", query_ref)
    rank = 3 if layout == TND else 4
    require_between("the rank of queryRef", query_ref.dim(), rank, rank)
    if sim.chip() == "950":
        return
    if layout not in [BSND, TND] or rotary_mode != "half":
        given = f"layout is {layout} and rotaryMode {rotary_mode}"
        refuse(f"{given}, but Ascend{sim.chip()} takes 1 or 4, and half")
    if query_ref.size(-1) not in [64, 128]:
        refuse(f"queryRef has the head size {query_ref.size(-1)}, but must have 64 or 128")


def interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return rotated(x.unflatten(-1, [-1, 2]).transpose(-1, -2).flatten(-2), cos, sin, "half")


def interleaving_fits(x: Tensor, cos: Tensor) -> None:
    """x is [B, N, S, 64], and cos has its type and one head."""
    require_between("the rank of x", x.dim(), 4, 4)
    require_between("the head size of x", x.size(-1), 64, 64)
    require_between("the number of heads of cos", cos.size(1), 1, 1)
    require_same_type("cos", cos, "x", x)


def section_of_each(frequencies: int, sections: list[int], cache_mode: int) -> Tensor:
    """Which row of the positions each frequency follows."""
    if cache_mode != INTERLEAVED_SECTIONS:
        return torch.repeat_interleave(torch.tensor(sections))
    rows = torch.arange(frequencies).remainder(3)
    ends = 3 * torch.tensor(sections).index_select(0, rows)
    return rows.masked_fill(torch.arange(frequencies) >= ends, 0)


def rope_with_cache(
    positions: Tensor,
    query_in: Tensor,
    key_in: Tensor,
    cos_sin_cache: Tensor,
    mrope_section: list[int] | None,
    head_size: int,
    is_neox_style: bool,
    cache_mode: int,
) -> tuple[Tensor, Tensor]:
    table = torch.embedding(cos_sin_cache, positions).float()
    if positions.dim() == 2 and mrope_section is not None:
        rows = section_of_each(table.size(-1) // 2, mrope_section, cache_mode).repeat([2])
        table = table.gather(0, rows.expand([1, table.size(1), -1])).squeeze(0)
    halves = table.unsqueeze(1).chunk(2, -1)
    if is_neox_style:
        cos, sin = [each.repeat([1, 1, 2]) for each in halves]
    else:
        cos, sin = [each.repeat_interleave(2, -1) for each in halves]
    mode = "half" if is_neox_style else "interleave"
    query, key = query_in.unflatten(1, [-1, head_size]), key_in.unflatten(1, [-1, head_size])
    return rotated(query, cos, sin, mode), rotated(key, cos, sin, mode)


def cache_fits(
    positions: Tensor,
    query_in: Tensor,
    cos_sin_cache: Tensor,
    mrope_section: list[int] | None,
    head_size: int,
) -> None:
    """Heads and cosSinCache fill whole blocks of 64 bytes, and the sections half of the latter."""
    width = cos_sin_cache.size(-1)
    require_between("the rank of queryIn", query_in.dim(), 2, 2)
    require_same_type("cosSinCache", cos_sin_cache, "queryIn", query_in)
    require_multiple("headSize", head_size, 64 // query_in.element_size())
    require_multiple("the width of cosSinCache", width, 64 // query_in.element_size())
    require_between("the width of cosSinCache", width, 1, head_size)
    if positions.dim() == 2 and (mrope_section is None or 2 * sum(mrope_section) != width):
        refuse(f"mropeSection must add up to {width // 2}, half the width of cosSinCache")


ROWS = [
    op(
        "ApplyRotaryPosEmbV2",
        "queryRef: Out, keyRef: Out, cos, sin, layout: int, rotaryMode: str",
        apply_rotary,
        rules=[rotary_fits],
        allowed={"rotaryMode": ["half", "interleave", "quarter"]},
        ignored={"layout": "the shape of cos says the same"},
    ),
    op("InterleaveRope", "x, cos, sin, out", interleave_rope, rules=[interleaving_fits]),
    op(
        "RopeWithSinCosCacheV2",
        "positions, queryIn, keyIn, cosSinCache, mropeSection: int[]?, headSize: int, "
        "isNeoxStyle: bool, cacheMode: int, queryOut: Out, keyOut: Out",
        rope_with_cache,
        rules=[cache_fits],
        allowed={"cacheMode": [0, INTERLEAVED_SECTIONS]},
    ),
]
