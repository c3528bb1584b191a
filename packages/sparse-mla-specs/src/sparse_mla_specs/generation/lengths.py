"""Fills the length tensors: with the values given, or else with awkward ones that fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import ArgumentError, require
from sparse_mla_specs.spec.call import MetadataCall
from sparse_mla_specs.spec.geometry import Geometry, Ints, integers

TILE_EDGES = (1, 128, 256, 512, 1024)


def copy_values(name: str, tensor: Tensor, values: Any) -> None:
    """Take one value for each element, flat or nested, or one value for all."""
    try:
        array = np.asarray(values).ravel()
    except ValueError:
        raise ArgumentError(name, "its values must form a list of integers") from None
    if tensor.is_floating_point():
        require(array.dtype.kind in "iuf", name, "its values must be numbers")
    else:
        fits = array.dtype.kind in "iu" and (array == array.astype(np.int32)).all()
        require(fits, name, "its values must be 32-bit integers")
    sizes = f"has {tensor.numel()} elements, but {array.size} values are given"
    require(array.size in (1, tensor.numel()), name, sizes)
    tensor.copy_(torch.tensor(array).expand(tensor.numel()).reshape(tensor.shape))


def fill_lengths(
    call: MetadataCall,
    values: Mapping[str, Any],
    rng: np.random.Generator,
    totals: Mapping[str, int],
    longest: Mapping[str, int] | None = None,
    full: bool = False,
) -> None:
    """Write every tensor of `call`. `totals` has the rows of q, ori_kv and cmp_kv under TND.

    A drawn length is at most the operand's entry in `longest`, and with `full` just that.
    """

    def fill(name: str, otherwise: Ints) -> Ints:
        tensor = getattr(call, name)
        copy_values(name, tensor, values.get(name, otherwise))
        return integers(tensor)

    def lengths(operand: str, natural: Ints | None = None) -> Ints:
        """`natural` are the lengths that the other tensors suggest."""
        offsets, used = f"cu_seqlens_{operand}", f"seqused_{operand}"
        room = np.full(call.batch, getattr(call, f"max_seqlen_{operand}"))
        if getattr(call, offsets) is not None:
            wanted = _wanted(values.get(used, natural), call.batch)
            if wanted is None and full and operand in totals:
                wanted = np.full(call.batch, totals[operand] // call.batch)
            if operand in totals:
                room = _shares(totals[operand], call.batch, wanted, rng)
            else:
                room = _near_edges(room, TILE_EDGES, rng) if wanted is None else wanted
            room = np.diff(fill(offsets, np.concatenate([[0], np.cumsum(room)])))
        if getattr(call, used) is None:
            return room
        if longest and operand in longest:
            room = np.minimum(room, longest[operand])
        if natural is not None:
            return fill(used, np.minimum(natural, room))
        if full:
            return fill(used, room)
        return fill(used, _near_edges(room, (*TILE_EDGES, call.ori_win_left + 1), rng))

    lengths("q")
    ori_lengths = lengths("ori_kv")
    lengths("cmp_kv", ori_lengths // call.cmp_ratio)
    if call.cmp_residual_kv is not None:
        fill("cmp_residual_kv", ori_lengths % call.cmp_ratio)
    if call.ori_topk_length is None and call.cmp_topk_length is None:
        return

    geometry = Geometry(replace(call, ori_topk_length=None, cmp_topk_length=None))
    for pool, reach in geometry.reach.items():
        name = f"{pool}_topk_length"
        if (tensor := getattr(call, name)) is None:
            continue
        require(
            tensor.numel() > geometry.token.max(initial=-1), name, "is too small for the queries"
        )
        room = np.full(tensor.numel(), getattr(call, f"{pool}_topk"))
        room[geometry.token] = np.minimum(reach.slots, reach.hi - reach.lo)
        fill(name, _near_edges(room, TILE_EDGES, rng))


def _wanted(lengths: Any, batch: int) -> Ints | None:
    """Return lengths that offsets can be built round. Bad ones are reported when copied."""
    if not isinstance(lengths, list | tuple | np.ndarray) or len(lengths) != batch:
        return None
    usable = all(isinstance(length, int | np.integer) and 0 <= length < 2**31 for length in lengths)
    return np.array(lengths, np.int64) if usable else None


def _shares(total: int, batch: int, wanted: Ints | None, rng: np.random.Generator) -> Ints:
    """Share `total` rows out, giving each sequence what it wants first if there are enough."""
    if wanted is None or wanted.sum() > total:
        wanted = np.full(batch, min(1, total // batch))
    return wanted + rng.multinomial(total - wanted.sum(), rng.dirichlet(np.full(batch, 2.0)))


def _near_edges(room: Ints, edges: tuple[int, ...], rng: np.random.Generator) -> Ints:
    """Return lengths within one of an edge or of the room. One of them fills its room."""
    room = room.clip(min=0)
    edge = rng.choice([min(edge, 2**31) for edge in edges if edge > 0], len(room))
    edge = np.where((edge > room) | (rng.random(len(room)) < 0.3), room, edge)
    lengths: Ints = np.clip(edge + rng.integers(-1, 2, len(room)), 0, room)
    lengths[room.argmax()] = room.max()
    return lengths
