"""What a body or a rule can ask of the simulator. In TorchScript the bridge stands in for these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from torch import Tensor

PARAMETER_NULL = 161001
PARAMETER_INVALID = 161002
TILING_FAILED = 561002


class Refusal(Exception):
    def __init__(self, reason: str, code: int) -> None:
        super().__init__(reason)
        self.code = code


class NotModelled(Exception):
    pass


def refuse(reason: str, code: int = PARAMETER_INVALID) -> NoReturn:
    """A card refuses the call. Name the parameter, what was given and what is allowed."""
    raise Refusal(reason, code)


def not_modelled(what: str) -> NoReturn:
    """Reported as "aclnnName with `what` is not modelled"."""
    raise NotModelled(what)


def warn(message: str) -> None:
    """Once in a process, for a call that a card takes and that its author can hardly have meant."""
    _bridge().warn(message)


def chip() -> str:
    """The family: 910B, 910_93, 950, 310P or 910A."""
    return str(_bridge().chip())


def is_shapes_only() -> bool:
    return bool(_bridge().is_shapes_only())


def dtype(tensor: Tensor) -> str:
    """Such as "float16", "int4" or "hifloat8".

    A type that ATen lacks arrives as uint8. A rule sees its shape in elements, and a body in bytes.
    """
    return str(_bridge().dtype(tensor))


def format(tensor: Tensor) -> str:
    """Such as "ND" or "FRACTAL_NZ". The values always lie in the plain layout."""
    return str(_bridge().format(tensor))


def is_same_view(one: Tensor, other: Tensor) -> bool:
    """The caller passed one tensor for both, as an in-place call does with its output."""
    return bool(_bridge().is_same_view(one, other))


def matmul(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    """As torch's, but half-precision factors are multiplied as float32. It may write `out`."""
    product: Tensor = _bridge().matmul(left, right, out)
    return product


def addmm(bias: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any, out: Tensor) -> Tensor:
    total: Tensor = _bridge().addmm(bias, left, right, beta, alpha, out)
    return total


def uniform(sizes: Any, seed: int, offset: int) -> Tensor:
    """Float64, strictly between 0 and 1."""
    values: Tensor = _bridge().uniform(sizes, seed, offset)
    return values


def normal(sizes: Any, seed: int, offset: int) -> Tensor:
    values: Tensor = _bridge().normal(sizes, seed, offset)
    return values


def _bridge() -> Any:
    import torch

    return torch.ops.aclsim
