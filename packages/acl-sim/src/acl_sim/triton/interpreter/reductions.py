"""`tl.reduce` and `tl.associative_scan` on whole blocks; the interpreter's go lane by lane."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl_sim.triton.interpreter.builder import to_array, to_tensor
from acl_sim.triton.interpreter.memory import Array


class Operands:
    """The inputs of one call, as arrays with the folded axis first."""

    def __init__(self, tensors: Any, axis: Any, combine: Callable[..., Any]) -> None:
        self._tensors = tensors if isinstance(tensors, tuple) else (tensors,)
        self._combine = combine
        self._is_tuple = isinstance(tensors, tuple)
        self.axis = None if axis is None else operator.index(axis)
        arrays = [to_array(tensor) for tensor in self._tensors]
        self.rank = arrays[0].ndim
        self.arrays = [
            each.ravel() if self.axis is None else np.moveaxis(each, self.axis, 0)
            for each in arrays
        ]

    def combine(self, left: slice, right: slice) -> list[Array]:
        lefts = self._to_tensors([each[left] for each in self.arrays])
        rights = self._to_tensors([each[right] for each in self.arrays])
        results = self._combine(*lefts, *rights)
        return [to_array(each) for each in (results if isinstance(results, tuple) else [results])]

    def result(self, arrays: Sequence[Array]) -> Any:
        tensors = self._to_tensors(arrays)
        return tensors if self._is_tuple else tensors[0]

    def _to_tensors(self, arrays: Sequence[Array]) -> tuple[Any, ...]:
        pairs = zip(arrays, self._tensors, strict=True)
        return tuple(to_tensor(np.asarray(data), tensor.dtype) for data, tensor in pairs)


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **_: Any) -> Any:
    """Folds neighbours, so that a `combine_fn` need not commute."""
    operands = Operands(input, axis, combine_fn)
    while (length := len(operands.arrays[0])) > 1:
        paired = length - length % 2
        folded = operands.combine(slice(0, paired, 2), slice(1, paired, 2))
        pairs = zip(folded, operands.arrays, strict=True)
        operands.arrays = [np.concatenate([new, old[paired:]]) for new, old in pairs]
    results = [each[0] for each in operands.arrays]
    if keep_dims:
        kept = tuple(range(operands.rank)) if operands.axis is None else operands.axis
        results = [np.expand_dims(each, kept) for each in results]
    return operands.result(results)


def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **_: Any) -> Any:
    operands = Operands(input, axis, combine_fn)
    direction = -1 if reverse else 1
    operands.arrays = [each[::direction] for each in operands.arrays]
    reach = 1
    while reach < len(operands.arrays[0]):
        folded = operands.combine(slice(None, -reach), slice(reach, None))
        pairs = zip(folded, operands.arrays, strict=True)
        operands.arrays = [np.concatenate([old[:reach], new]) for new, old in pairs]
        reach *= 2
    place = operands.axis or 0
    return operands.result([np.moveaxis(each[::direction], 0, place) for each in operands.arrays])
