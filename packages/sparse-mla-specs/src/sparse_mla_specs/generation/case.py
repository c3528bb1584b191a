"""A test case: the shapes and attributes of one call, and a recipe for its contents."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from sparse_mla_specs.errors import MemoryLimitError, require
from sparse_mla_specs.generation.inputs import Recipe, fill_call_lengths, fill_inputs, generator
from sparse_mla_specs.generation.relations import check_related
from sparse_mla_specs.generation.storage import LARGE_POOL_BYTES, untouched_zeros
from sparse_mla_specs.limits import DEFAULT_MEMORY_LIMIT, format_size
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.chips import chip_of_soc, find_chip
from sparse_mla_specs.spec.selection import select_keys
from sparse_mla_specs.spec.signature import HEAD_DIM, LENGTH_TENSORS, NO_MASK
from sparse_mla_specs.spec.validation import check_structure

# Peak bytes for each stored byte: the tensor, the copy that the kernel gets, and for q the
# outputs and their float32 forms in a comparison.
_COPIES = {"q": 16, "ori_kv": 2, "cmp_kv": 2}
# Integer tensors pass through int64 arrays.
_INTEGER_COPIES = 8
# Bytes of index arrays for each key that one sequence can hold.
_BYTES_PER_POSITION = 64


@dataclass(frozen=True)
class TensorSpec:
    shape: tuple[int, ...]
    dtype: torch.dtype
    strides: tuple[int, ...] | None = None
    offset: int = 0
    storage_size: int = 0
    """Elements of storage, where that is more than the view reaches."""

    @property
    def reach(self) -> int:
        """The number of storage elements up to the view's last."""
        if self.strides is None:
            return self.offset + math.prod(self.shape)
        steps = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum((size - 1) * stride for size, stride in steps)

    @property
    def elements(self) -> int:
        return max(self.reach, self.storage_size, math.prod(self.shape))

    def allocate(self, device: str = "cpu") -> Tensor:
        if device == "cpu" and self.elements * self.dtype.itemsize >= LARGE_POOL_BYTES:
            storage = untouched_zeros(self.elements, self.dtype)
        else:
            storage = torch.empty(self.elements, dtype=self.dtype, device=device)
        if self.strides is None or 0 in self.shape:
            return storage[self.offset :][: math.prod(self.shape)].view(self.shape)
        return storage.as_strided(self.shape, self.strides, self.offset)


@dataclass(frozen=True)
class Case:
    """Made by `make_case` or `read_cases`. It holds no tensor until `inputs` is called."""

    name: str
    tensors: Mapping[str, TensorSpec]
    attributes: Mapping[str, Any]
    recipe: Recipe = field(default_factory=Recipe)
    soc_series: tuple[str, ...] = ()
    """SoCs to run on or, with a leading "-", not to run on."""
    unsupported: str | None = None
    """Why a row of a case file cannot be run. Such a case has no tensors."""

    def with_attributes(self, **attributes: Any) -> Case:
        return replace(self, attributes={**self.attributes, **attributes})

    def for_chip(self, chip: str) -> Case:
        """Return the same case, with the window that the chip demands where none applies."""
        if self.attributes.get("ori_mask_mode", NO_MASK) != NO_MASK:
            return self
        left, right = find_chip(chip).unused_window
        return self.with_attributes(ori_win_left=left, ori_win_right=right)

    def why_not_on(self, chip: str) -> str | None:
        """Return why the case itself says that it is not for a chip, if it does."""
        excluded = [soc[1:] for soc in self.soc_series if soc.startswith("-")]
        included = [soc for soc in self.soc_series if not soc.startswith("-")]
        left_out = included and chip not in map(chip_of_soc, included)
        if left_out or chip in map(chip_of_soc, excluded):
            return f"soc_series {self.soc_series} leaves out {find_chip(chip).title}"
        return self.unsupported

    def meta_call(self) -> Call:
        """Return the call with meta tensors, for the rules that read shapes only."""
        tensors = {name: spec.allocate("meta") for name, spec in self.tensors.items()}
        return Call(**tensors, **self.attributes)  # type: ignore[arg-type]

    def check(self, memory_limit: int = DEFAULT_MEMORY_LIMIT) -> None:
        """Raise MemoryLimitError, before anything is allocated, or ArgumentError."""
        if (self.recipe.values.keys() & self.tensors.keys()) - set(LENGTH_TENSORS):
            # Given pages or indices can only be judged beside all that is drawn.
            select_keys(Call(**self.inputs(0, memory_limit)))
            return
        self._check_size(memory_limit)
        present = self.tensors.keys() & set(LENGTH_TENSORS)
        lengths = {name: self.tensors[name].allocate() for name in present}
        arguments: dict[str, Any] = {**vars(self.meta_call()), **lengths}
        call = Call(**arguments)
        geometry = fill_call_lengths(call, self.recipe, generator(self.name, 0))
        check_related(geometry, self.recipe.related)
        for _, sample in self.recipe.seeded:
            sample.queries(geometry)

    def memory_needed(self) -> int:
        """Estimate the bytes that running and judging the case takes on the host."""
        call = self.meta_call()
        longest = max(call.capacity(pool) for pool in call.pools)
        return self._tensor_bytes() + longest * _BYTES_PER_POSITION

    def inputs(self, seed: int = 0, memory_limit: int = DEFAULT_MEMORY_LIMIT) -> dict[str, Any]:
        """Return the operator's arguments, `q` among them, as CPU tensors."""
        self._check_size(memory_limit)
        arguments: dict[str, Any] = {name: spec.allocate() for name, spec in self.tensors.items()}
        arguments |= self.attributes
        fill_inputs(Call(**arguments), self.recipe, generator(self.name, seed + self.recipe.seed))
        return arguments

    def _tensor_bytes(self) -> int:
        total = 0
        for name, spec in self.tensors.items():
            size = spec.elements * spec.dtype.itemsize * _COPIES.get(name, _INTEGER_COPIES)
            if self.recipe.sparse_pools and name in ("ori_kv", "cmp_kv"):
                size //= HEAD_DIM  # Its rows are counted, but few are stored.
            total += size
        return total

    def _check_size(self, limit: int) -> None:
        require(self.unsupported is None, self.name, str(self.unsupported))
        # The first estimate needs no tensor, not even a meta one, so no size can overflow.
        needed = self._tensor_bytes()
        if needed <= limit:
            check_structure(self.meta_call())
            needed = self.memory_needed()
        if needed > limit:
            raise MemoryLimitError(
                f"the case needs about {format_size(needed)}, "
                f"over the memory limit of {format_size(limit)}"
            )
