"""A row as data: its signature, its rules and its body."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

Function = Callable[..., object]


@dataclass(frozen=True)
class Type:
    kind: str
    """An aclsimKind of native/bridge/row.h."""
    in_script: str
    in_c: str = "const void *"
    optional: bool = False
    written: bool = False

    @property
    def member(self) -> str:
        """Of aclsimValue."""
        if self.in_c.endswith("*"):
            return "pointer"
        return "real" if self.kind == "REAL" else "integer"

    @property
    def holds_tensors(self) -> bool:
        return self.kind in ("TENSOR", "TENSORS")


TYPES = {
    "Tensor": Type("TENSOR", "Tensor"),
    "Tensor?": Type("TENSOR", "Optional[Tensor]", optional=True),
    "Tensor[]": Type("TENSORS", "List[Tensor]"),
    "Tensor?[]": Type("TENSORS", "List[Optional[Tensor]]", optional=True),
    "Out": Type("TENSOR", "Tensor", written=True),
    "Out?": Type("TENSOR", "Optional[Tensor]", optional=True, written=True),
    "Out[]": Type("TENSORS", "List[Tensor]", written=True),
    "Scalar": Type("SCALAR", "number"),
    "Scalar?": Type("SCALAR", "Optional[number]", optional=True),
    "Scalar[]": Type("SCALARS", "List[number]"),
    "int[]": Type("INTS", "List[int]"),
    "int[]?": Type("INTS", "Optional[List[int]]", optional=True),
    "bool[]": Type("BOOLS", "List[bool]"),
    "bool[]?": Type("BOOLS", "Optional[List[bool]]", optional=True),
    "float[]": Type("REALS", "List[float]"),
    "float[]?": Type("REALS", "Optional[List[float]]", optional=True),
    "int": Type("INT", "int", "int64_t"),
    "int32": Type("INT", "int", "int32_t"),
    "int8": Type("INT", "int", "int8_t"),
    "bool": Type("BOOL", "bool", "_Bool"),
    "float": Type("REAL", "float", "float"),
    "double": Type("REAL", "float", "double"),
    "str": Type("TEXT", "str"),
    "str?": Type("TEXT", "Optional[str]", optional=True),
    "dtype": Type("DTYPE", "int", "int32_t"),
    "dtype?": Type("DTYPE", "Optional[int]", "int32_t", optional=True),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type


@dataclass(frozen=True)
class Kernels:
    """What a card launches for a call. A strided input or output adds a copy to these."""

    count: int = 1
    """For contiguous tensors of one type. A call of several kernels needs a workspace."""
    workspace: int = 0
    """Bytes that the call needs whatever its arguments."""
    promotes: bool = False
    """Inputs are cast to their common type, and the result to the output's."""
    takes_views: Collection[str] = ()
    """The chip families whose kernel reads a strided input where it lies. In a row with `indexed`
    tensors, this holds for those alone."""
    axpy: Mapping[str, Collection[str]] | None = None
    """By family, the types in which an `alpha` other than 1 needs no Mul kernel of its own."""


@dataclass(frozen=True)
class Operator:
    name: str
    parameters: tuple[Parameter, ...]
    body: str | Function
    sets_shapes: bool = False
    uses: Sequence[Function] = ()
    rules: Sequence[Function] = ()
    dtypes: Mapping[str, Collection[str]] = field(default_factory=dict)
    ranks: Mapping[str, Collection[int]] = field(default_factory=dict)
    formats: Mapping[str, Collection[str]] = field(default_factory=dict)
    allowed: Mapping[str, Collection[object]] = field(default_factory=dict)
    only: Mapping[str, Collection[object]] = field(default_factory=dict)
    ignored: Mapping[str, str] = field(default_factory=dict)
    indexed: Mapping[str, Function] = field(default_factory=dict)
    in_float32: bool = False
    channels_first: bool = False
    kernels: Kernels = Kernels()
    replaces: bool = False
    is_users: bool = False
    """Its functions run as plain Python, and the vendor's facts do not apply to it."""

    @property
    def is_compiled(self) -> bool:
        return self.name.startswith("aclop")

    @property
    def is_atb(self) -> bool:
        return self.name.startswith("atb")


def name_key(name: str) -> str:
    """Equal for the vendor's `attenMaskOptional` and for Python's `atten_mask`."""
    return name.replace("_", "").lower().removesuffix("optional")
