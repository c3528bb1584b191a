"""TTK's batch relations: samples with one seed get equal inputs, and must give equal bits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch

from sparse_mla_specs.errors import ArgumentError, require
from sparse_mla_specs.judging.criteria import Array, as_tensor
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.geometry import Geometry, Ints
from sparse_mla_specs.spec.selection import Keys, Rows

BATCH_COLUMNS = ("batch_axis", "batch_slice_info", "batch_seed")


class Sample(NamedTuple):
    sequences: range
    tokens: range | None
    """None is every query of the sequences."""

    def __str__(self) -> str:
        spans = zip(("batch", "tokens"), self, strict=True)
        return " ".join(f"{axis} [{span.start}:{span.stop}]" for axis, span in spans if span)

    def queries(self, geometry: Geometry) -> Ints:
        inside = self.sequences.stop <= geometry.call.batch
        if inside and self.tokens:
            inside = self.tokens.stop <= geometry.queries.length[self.sequences].min()
        require(inside, "batch_slice_info", "has a slice outside the queries")
        chosen = np.isin(geometry.sequence, self.sequences)
        if self.tokens:
            chosen &= np.isin(geometry.index, self.tokens)
        return np.flatnonzero(chosen)


class SeededSample(NamedTuple):
    seed: str
    sample: Sample

    @property
    def relation(self) -> tuple[str, int, int]:
        """Samples with the same seed and size are related, within a case and across cases."""
        return self.seed, len(self.sample.sequences), len(self.sample.tokens or ())


def seeded_samples(extras: Mapping[str, Any]) -> list[SeededSample]:
    """Read the three batch columns. Like TTK, ignore them unless all three are given."""
    columns: list[Any] = [extras.get(name) for name in BATCH_COLUMNS]
    if any(column is None for column in columns):
        return []
    samples = []
    try:
        axes, slices, seeds = (column[0] for column in columns)
        if tuple(axes) not in ((0,), (0, 1)) or len(slices) != len(axes):
            raise ValueError("the axes must be (0,) or (0, 1), with slices for each")
        for seed, *bounds in zip(seeds[0], *slices, strict=True):
            ranges = [range(*bound) for bound in bounds]
            if not all(span and span.start >= 0 and span.step == 1 for span in ranges):
                raise ValueError("each slice must be (start, stop, 1)")
            sample = Sample(ranges[0], ranges[1] if len(ranges) > 1 else None)
            samples.append(SeededSample(str(seed), sample))
    except (TypeError, ValueError, IndexError) as error:
        rule = f"do not describe samples of q: {error}"
        raise ArgumentError(", ".join(BATCH_COLUMNS), rule) from None
    return samples


def related_samples(extras: Mapping[str, Any]) -> list[list[Sample]]:
    """Return the groups of two or more samples that have the same seed and size."""
    groups = defaultdict(list)
    for seeded in seeded_samples(extras):
        groups[seeded.relation].append(seeded.sample)
    return [group for group in groups.values() if len(group) > 1]


def sample_rows(call: Call, out: Array, sample: Sample) -> torch.Tensor:
    """Return a sample's part of an output, with one row for each query."""
    geometry = Geometry.of(call)
    rows = as_tensor(out).cpu().reshape(call.q.shape[:-2].numel(), -1)
    return rows[geometry.token[sample.queries(geometry)]]


def same_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    return torch.equal(one.contiguous().view(torch.uint8), other.contiguous().view(torch.uint8))


def check_related(geometry: Geometry, groups: Sequence[Sequence[Sample]]) -> None:
    for group in groups:
        _tokens(group, geometry)


def copy_related_inputs(call: Call, geometry: Geometry, groups: Sequence[Sequence[Sample]]) -> None:
    """Give every sample the queries, lists and keys of the first in its group."""
    for group in groups:
        source, *targets = _tokens(group, geometry)
        for sample, target in zip(group[1:], targets, strict=True):
            _copy_rows(Rows(call.q), source, target)
            for pool in call.pools:
                # Physical lists name each sequence's own pages, and come from the seed alone.
                for tensor in (None if pool.physical else pool.indices, pool.topk_length):
                    if tensor is not None:
                        _copy_rows(Rows(tensor.view(*call.q.shape[:-2], 1, -1)), source, target)
                keys = Keys(pool, geometry)
                for pair in zip(group[0].sequences, sample.sequences, strict=True):
                    positions = np.arange(keys.reach.extents.length[list(pair)].min())
                    _copy_rows(keys.storage, *(keys.rows(one, positions) for one in pair))


def differing_samples(call: Call, out: Array, groups: Sequence[Sequence[Sample]]) -> str | None:
    geometry = Geometry.of(call)
    rows = as_tensor(out).cpu().reshape(call.q.shape[:-2].numel(), -1)
    bits = rows.contiguous().view(torch.uint8)
    for group in groups:
        source, *targets = _tokens(group, geometry)
        for sample, target in zip(group[1:], targets, strict=True):
            if not torch.equal(bits[source], bits[target]):
                return f"the outputs of {group[0]} and {sample} are not bit-identical"
    return None


def _tokens(group: Sequence[Sample], geometry: Geometry) -> list[Ints]:
    tokens = [geometry.token[sample.queries(geometry)] for sample in group]
    for one, other in combinations(tokens, 2):
        require(len(one) == len(other), "batch_slice_info", "relates unequal numbers of queries")
        require(not np.isin(one, other).any(), "batch_slice_info", "has overlapping samples")
    return tokens


def _copy_rows(rows: Rows, source: Ints, target: Ints) -> None:
    rows.view[rows.address(target)] = rows.view[rows.address(source)]
