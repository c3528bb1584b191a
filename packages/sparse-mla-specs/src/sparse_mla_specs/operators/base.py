"""What an operator's folder supplies to the suite, the case files and the TTK plugin."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from sparse_mla_specs.errors import MemoryLimitError, require
from sparse_mla_specs.generation.case import Case
from sparse_mla_specs.generation.inputs import Recipe, generator
from sparse_mla_specs.judging.criteria import Comparison
from sparse_mla_specs.limits import DEFAULT_MEMORY_LIMIT, format_size
from sparse_mla_specs.ttk.csv_table import Row

Arguments = dict[str, Any]
Kernel = Callable[[Arguments], Sequence[Any]]
# Peak bytes for each stored byte: the tensor, the kernel's copy, and float64 forms.
_COPIES = 12


def call_once(kernel: Kernel, arguments: Arguments) -> Sequence[Any]:
    return kernel(arguments)


@dataclass(frozen=True)
class Trial:
    """A built-in case."""

    case: Case
    level: str = "standard"
    run: Callable[[Kernel, Arguments], Sequence[Any]] = call_once
    """Returns the outputs that are judged. It may first change the arguments."""
    namespaces: tuple[str, ...] = ()
    """Those whose operator takes this call, if not all do."""


class Operator(ABC):
    """Arguments go by the vendor's names. Outputs are those returned, then those `written`."""

    tensors: ClassVar[tuple[str, ...]]
    attributes: ClassVar[tuple[str, ...]]
    positional: ClassVar[tuple[str, ...]] = ()
    """The schema's order, where that is not the tensors and then the attributes."""
    paged: ClassVar[Mapping[str, str]] = {}
    """The block table of each pool that may be too large to copy whole."""
    written: ClassVar[tuple[str, ...]] = ()
    """The inputs that it changes."""
    required_columns: ClassVar[tuple[str, ...]] = ("b", "s1", "s2")
    """Of a parameter table."""

    @abstractmethod
    def trials(self, chip: str) -> list[Trial]: ...

    @abstractmethod
    def from_parameters(self, name: str, row: Row, chip: str) -> Case: ...

    @abstractmethod
    def fill(self, arguments: Arguments, recipe: Recipe, rng: np.random.Generator) -> None:
        """Overwrite every tensor. Raise ArgumentError if the call is not valid."""

    @abstractmethod
    def broken_rule(self, arguments: Arguments, chip: str) -> str | None:
        """Return why the chip refuses a valid call, if it does."""

    @abstractmethod
    def golden(self, arguments: Arguments) -> Sequence[Tensor | None]:
        """Return what the operator returns, and leave the arguments as they are."""

    @abstractmethod
    def compare(self, outputs: Sequence[Any], arguments: Arguments) -> Comparison: ...

    @abstractmethod
    def cpu_kernel(self, chip: str) -> Callable[..., Any]:
        """A second implementation, which rounds as the chip does."""

    def metadata_arguments(self, arguments: Arguments, device: torch.device) -> Arguments:
        """The keywords of the metadata operator, for one that takes `metadata`."""
        raise NotImplementedError

    def for_namespace(self, arguments: Arguments, namespace: str) -> Arguments:
        """Return the arguments as one server's operator wants them."""
        return arguments

    def inputs(
        self, case: Case, seed: int = 0, memory_limit: int = DEFAULT_MEMORY_LIMIT
    ) -> Arguments:
        require(case.unsupported is None, case.name, str(case.unsupported))
        needed = sum(
            spec.elements * spec.dtype.itemsize * _COPIES
            for name, spec in case.tensors.items()
            if not (case.recipe.sparse_pools and name in self.paged)
        )
        if needed > memory_limit:
            raise MemoryLimitError(
                f"the case needs about {format_size(needed)}, "
                f"over the memory limit of {format_size(memory_limit)}"
            )
        arguments: Arguments = {name: spec.allocate() for name, spec in case.tensors.items()}
        arguments |= case.attributes
        self.fill(arguments, case.recipe, generator(case.name, seed + case.recipe.seed))
        return arguments
