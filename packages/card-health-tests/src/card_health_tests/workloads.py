"""The operators that are burnt, with their inputs.

Inputs come from integers drawn on the CPU, so every card of every host gets the same bits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import torch

from accel_testkit import unsupported
from card_health_tests.card import Card
from card_health_tests.checksums import SHOWN, wrong_elements
from card_health_tests.plan import Shape

# The largest factor with which sums of 8,192 terms stay whole numbers that the result can hold.
# In float16 that takes 22 standard deviations for granted.
LARGEST_FACTORS = {torch.bfloat16: 1, torch.float16: 1, torch.float32: 31, torch.int8: 127}
# bfloat16 holds whole numbers to 256, which is over 11 standard deviations of so many terms.
BFLOAT16_TERMS = 512
VECTOR_COLUMNS = 256
# By name: the operator and how many operands it takes.
VECTOR_OPERATORS: dict[str, tuple[Callable[..., torch.Tensor], int]] = {
    "addcmul": (torch.addcmul, 3),
    "mul": (torch.mul, 2),
    "div": (torch.div, 2),
    "exp": (torch.exp, 1),
    "tanh": (torch.tanh, 1),
}


@dataclass(frozen=True)
class Workload:
    run: Callable[[torch.Tensor], object]
    """Computes the same result into the tensor that it is given."""
    shape: tuple[int, int]
    dtype: torch.dtype
    errors_in: Callable[[torch.Tensor], list[str]] | None = None
    """Checks a result on the CPU, if it is known exactly."""


def whole_product(card: Card, dtype: torch.dtype, shape: Shape) -> Workload:
    card.need_products_of(dtype)
    most = LARGEST_FACTORS[dtype]
    left = torch.randint(-most, most + 1, shape[:2], dtype=torch.int8)
    right = torch.randint(-most, most + 1, shape[1:], dtype=torch.int8)
    if dtype == torch.bfloat16 and shape.inner > BFLOAT16_TERMS:
        right *= torch.randint(shape.inner // BFLOAT16_TERMS, shape[1:], dtype=torch.int8) == 0
    return Workload(
        _product(card, left.to(dtype), right.to(dtype)),
        (shape.rows, shape.columns),
        torch.int32 if dtype == torch.int8 else dtype,
        lambda result: wrong_elements(left, right, result),
    )


def full_width_product(card: Card, dtype: torch.dtype, shape: Shape) -> Workload:
    card.need_products_of(dtype)
    left, right = _full_width(shape[:2], dtype), _full_width(shape[1:], dtype)
    return Workload(_product(card, left, right), (shape.rows, shape.columns), dtype)


def whole_vector(card: Card, name: str, dtype: torch.dtype, elements: int) -> Workload:
    operator, count = VECTOR_OPERATORS[name]
    shape = (elements // VECTOR_COLUMNS, VECTOR_COLUMNS)
    most = 44 if dtype == torch.float16 else 4000  # the square, and one more, still fit
    operands = [torch.randint(-most, most + 1, shape, dtype=torch.int32) for _ in range(count)]
    exact = operator(*operands)
    on_card = [each.to(dtype).to(card.device) for each in operands]

    def errors_in(result: torch.Tensor) -> list[str]:
        places = (result != exact.to(dtype)).nonzero()[:SHOWN].tolist()
        return [f"{[i, j]} is {result[i, j].item()!r} for {int(exact[i, j])}" for i, j in places]

    return Workload(lambda out: operator(*on_card, out=out), shape, dtype, errors_in)


def full_width_vector(card: Card, name: str, dtype: torch.dtype, elements: int) -> Workload:
    operator, count = VECTOR_OPERATORS[name]
    shape = (elements // VECTOR_COLUMNS, VECTOR_COLUMNS)
    on_card = [_full_width(shape, dtype).to(card.device) for _ in range(count)]
    return Workload(lambda out: operator(*on_card, out=out), shape, dtype)


def _full_width(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """From -1 to 1 and never 0, with every bit of the mantissa in use."""
    odd = torch.randint(-(2**24), 2**24, shape, dtype=torch.int32).bitwise_or_(1)
    return odd.float().mul_(2**-24).to(dtype)


def _product(
    card: Card, left: torch.Tensor, right: torch.Tensor
) -> Callable[[torch.Tensor], object]:
    left, right = left.to(card.device), right.to(card.device)
    if left.dtype != torch.int8:
        return lambda out: torch.mm(left, right, out=out)
    if card.device.type == "npu":
        quant_matmul, scale = import_module("torch_npu").npu_quant_matmul, torch.ones(1)
        multiply = partial(
            quant_matmul, left, right, scale.to(card.device), output_dtype=torch.int32
        )
    else:  # in the layout for which every BLAS has a kernel
        multiply = partial(torch._int_mm, left, right.T.contiguous().T)
    try:
        multiply()
    except RuntimeError as error:
        unsupported(f"this stack has no int8 product: {str(error).strip().splitlines()[0]}")
    return lambda out: out.copy_(multiply())
