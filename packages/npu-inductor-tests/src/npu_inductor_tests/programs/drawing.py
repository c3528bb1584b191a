"""Draws a program from a seed. Each line is tried on the CPU before it is kept."""

from __future__ import annotations

import random
import string
from collections.abc import Callable, Sequence
from dataclasses import replace

from npu_inductor_tests.programs.program import REQUIRES_GRADIENT, Line, Program
from npu_inductor_tests.programs.statements import (
    COPYING_WRITES,
    FAMILY_OF,
    INDIRECT_FAMILIES,
    OPERATIONS,
)

SHAPES = ((5, 8), (6, 6), (4, 33), (9, 16), (3, 7), (17, 2), (2, 4, 8), (12,))
ALIASES = ("{}", "{}[1:]", "{}[:-1]", "{}[0]", "{}.transpose(0, -1)", "{}[..., ::2]")
LENGTHS = range(3, 8)
DTYPE_WEIGHTS = {"float32": 12, "float16": 1, "bfloat16": 1, "int32": 1, "int64": 1}


def draw_program(seed: int) -> Program:
    return _Drawing(random.Random(seed)).draw()


class _Drawing:
    def __init__(self, generator: random.Random) -> None:
        self._random = generator
        (dtype,) = generator.choices(list(DTYPE_WEIGHTS), list(DTYPE_WEIGHTS.values()))
        self._program = Program(dtype=dtype, dynamic=self._chance(0.15))
        self._has_gradients = dtype == "float32" and self._chance(0.2)
        self._shapes: dict[str, tuple[int, ...]] = {}
        """Of the tensors of values that the lines so far have made."""

    def draw(self) -> Program:
        first = self._new_values(self._random.choice(SHAPES))
        # Of inputs that alias each other, AOTAutograd refuses many that need a gradient.
        if not self._has_gradients and self._chance(0.3):
            self._new_input("x", self._random.choice(ALIASES).format(first))
        self._keep_if_defined(self._program)
        length = self._random.choice(LENGTHS)
        indirect_at = self._random.randrange(length)
        for place in range(length):
            families = INDIRECT_FAMILIES if place == indirect_at else tuple(OPERATIONS)
            while not self._try_statement(self._random.choice(families)):
                pass
            if FAMILY_OF[self._program.statements[-1].operation] in COPYING_WRITES:
                self._follow_write(self._program.statements[-1])
        used = {name for line in self._program.statements for name in line.operands}
        computed = [name for name in self._shapes if name.startswith("v")]
        results = [name for name in computed if name not in used or self._chance(0.35)]
        results += [name for name in self._shapes if name not in computed and self._chance(0.2)]
        return replace(self._program, results=tuple(results))

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _follow_write(self, write: Line) -> None:
        """These are what a compiler must mind if it gives the result its table's buffer."""
        if self._chance(0.3):
            back = Line("copy_", "", f"{write.operands[0]}.copy_({write.target})")
            statements = (*self._program.statements, back)
            self._keep_if_defined(replace(self._program, statements=statements))
        if self._chance(0.2):
            table = self._random.choice([write.target, write.operands[0]])
            self._try_statement("read in another order", table)

    def _try_statement(self, family: str, table: str = "") -> bool:
        before = self._program
        name, template = self._random.choice(list(OPERATIONS[family].items()))
        fields = self._fields(table or self._choose_table())
        wanted = [field for _, field, _, _ in string.Formatter().parse(template) if field]
        expression = template.format(**{field: fields[field]() for field in wanted})
        self._new_statement(name, expression)
        candidate, self._program = self._program, before
        return self._keep_if_defined(candidate)

    def _new_statement(self, operation: str, expression: str) -> str:
        statements = self._program.statements
        target = "" if operation.endswith("_") else f"v{len(statements)}"
        line = Line(operation, target, expression)
        self._program = replace(self._program, statements=(*statements, line))
        return target

    def _keep_if_defined(self, candidate: Program) -> bool:
        if tensors := candidate.evaluate():
            self._program = candidate
            self._shapes = {
                name: tuple(tensor.shape)
                for name, tensor in tensors.items()
                if not name.startswith("i")
            }
        return bool(tensors)

    def _choose_table(self) -> str:
        """The first input and the latest value are the likeliest, to make chains and hazards."""
        tables = [name for name, shape in self._shapes.items() if shape]
        return self._random.choice([tables[0], tables[-1], self._random.choice(tables)])

    def _fields(self, table: str) -> dict[str, Callable[[], object]]:
        """They are functions, since some add an input or a line."""
        shape = self._shapes[table]
        dim = self._random.randrange(len(shape))
        count = shape[dim] if self._chance(0.2) else self._random.randint(1, shape[dim])
        start = self._random.randint(0, shape[dim] - count)
        moved = (*shape[:dim], count, *shape[dim + 1 :])
        halved = (*shape[:dim], (shape[dim] + 1) // 2, *shape[dim + 1 :])
        row_count = min(count, shape[0])
        indices = [line.target for line in self._program.inputs if line.target.startswith("i")]
        return {
            "table": lambda: table,
            "shape": lambda: shape,
            "dim": lambda: dim,
            "colons": lambda: ":, " * dim,
            "count": lambda: count,
            "start": lambda: start,
            "end": lambda: start + count,
            "slices": lambda: self._new_index(shape[dim], count),
            "distinct_slices": lambda: self._new_index(shape[dim], count, distinct=True),
            "rows": lambda: self._new_index(shape[0], row_count),
            "distinct_rows": lambda: self._new_index(shape[0], row_count, distinct=True),
            "elements": lambda: self._new_elements(shape[dim], moved, dim, distinct=False),
            "distinct_elements": lambda: self._new_elements(shape[dim], moved, dim, distinct=True),
            "permutation": lambda: self._new_index(shape[0], shape[0], distinct=True),
            "source": lambda: self._source(table, dim, count),
            "row_source": lambda: self._source(table, 0, row_count),
            "halved_source": lambda: self._values_of(halved),
            "slice_source": lambda: self._values_of((*shape[:dim], *shape[dim + 1 :])),
            "diagonal_source": lambda: self._values_of((*shape[2:], min(shape[:2]))),
            "twin": lambda: self._values_of(shape),
            # Each index serves one line, so changing it later makes no write ambiguous.
            "used_index": lambda: self._random.choice(indices or [table]),
        }

    def _source(self, table: str, dim: int, count: int) -> str:
        """Values for `count` slices of the table. They may be the table's own."""
        shape = self._shapes[table]
        if self._chance(0.75):
            return self._values_of((*shape[:dim], count, *shape[dim + 1 :]))
        if count == shape[dim]:
            return table
        start = self._random.randint(0, shape[dim] - count)
        return self._new_statement("narrow", f"{table}.narrow({dim}, {start}, {count})")

    def _values_of(self, shape: tuple[int, ...]) -> str:
        fitting = [name for name, found in self._shapes.items() if found == shape]
        if fitting and self._chance(0.7):
            return self._random.choice(fitting)
        return self._new_values(shape)

    def _new_values(self, shape: Sequence[int]) -> str:
        step = self._random.randrange(2, self._program.period)
        suffix = REQUIRES_GRADIENT if self._has_gradients and self._chance(0.7) else ""
        return self._new_input("x", f"values(device, {shape}, {step}){suffix}")

    def _places(self, size: int, count: int, distinct: bool) -> list[int]:
        if distinct:
            return self._random.sample(range(size), count)
        return self._random.choices(range(size), k=count)

    def _new_index(self, size: int, count: int, distinct: bool = False) -> str:
        return self._new_input(
            "i", f"torch.tensor({self._places(size, count, distinct)}).to(device)"
        )

    def _new_elements(self, size: int, shape: tuple[int, ...], dim: int, distinct: bool) -> str:
        """One vector of places along `dim`, shifted differently at each other position."""
        along = tuple(length if each == dim else 1 for each, length in enumerate(shape))
        across = tuple(1 if each == dim else length for each, length in enumerate(shape))
        places = f"torch.tensor({self._places(size, shape[dim], distinct)}).view({along})"
        shifts = f"values('cpu', {across}, 5).long()"
        return self._new_input("i", f"(({places} + {shifts}) % {size}).to(device)")

    def _new_input(self, letter: str, expression: str) -> str:
        line = Line("input", f"{letter}{len(self._program.inputs)}", expression)
        self._program = replace(self._program, inputs=(*self._program.inputs, line))
        return line.target
