"""Draws a program from a seed. Each line is tried on the CPU before it is kept."""

from __future__ import annotations

import random
import string
from collections.abc import Callable, Sequence
from dataclasses import replace

from npu_inductor_tests.programs.program import Line, Program

SHAPES = ((5, 8), (6, 6), (4, 33), (9, 16), (3, 7), (17, 2), (2, 4, 8), (12,))
ALIASES = ("{}", "{}[1:]", "{}[:-1]", "{}[0]", "{}.transpose(0, -1)", "{}[..., ::2]")
# By family. `_Drawing._fields` fills in the fields. A name that ends in `_` works in place.
OPERATIONS = {
    "view": {
        "transpose": "{table}.transpose(0, -1)",
        "narrow": "{table}.narrow({dim}, {start}, {count})",
        "stride": "{table}[..., ::2]",
        "select": "{table}.select({dim}, {start})",
        "expand": "{table}.expand(2, *{shape})",
        "diagonal": "{table}.diagonal()",
    },
    "read": {
        "gather": "{table}.gather({dim}, {elements})",
        "index": "{table}[{colons}{slices}]",
        "index_select": "{table}.index_select({dim}, {slices})",
        "embedding": "torch.nn.functional.embedding({rows}, {table})",
        "take_along_dim": "{table}.take_along_dim({elements}, {dim})",
    },
    "write": {
        "scatter": "{table}.scatter({dim}, {distinct_elements}, {source})",
        "scatter_value": "{table}.scatter({dim}, {elements}, -3.0)",
        "scatter_add": "{table}.scatter_add({dim}, {elements}, {source})",
        "scatter_reduce": "{table}.scatter_reduce({dim}, {elements}, {source}, 'amax')",
        "index_put": "{table}.index_put(({distinct_rows},), {row_source})",
        "index_put_accumulate": "{table}.index_put(({rows},), {row_source}, True)",
        "index_add": "{table}.index_add({dim}, {slices}, {source})",
        "index_copy": "{table}.index_copy({dim}, {distinct_slices}, {source})",
        "index_fill": "{table}.index_fill({dim}, {slices}, -5.0)",
        "slice_scatter": "{table}.slice_scatter({source}, {dim}, {start}, {end})",
    },
    "write in place": {
        "scatter_": "{table}.scatter_({dim}, {distinct_elements}, {source})",
        "scatter_add_": "{table}.scatter_add_({dim}, {elements}, {source})",
        "index_put_": "{table}.index_put_(({distinct_rows},), {row_source})",
        "index_add_": "{table}.index_add_({dim}, {slices}, {source})",
        "index_copy_": "{table}.index_copy_({dim}, {distinct_slices}, {source})",
    },
    "change": {
        "zero_": "{table}.zero_()",
        "add_": "{table}.add_(1)",
        "mul_": "{table}.mul_(-2)",
        "copy_": "{table}.copy_({twin})",
        "subtract_": "{table}.sub_({twin})",
        "change_index_": "{used_index}.zero_()",
    },
    "pointwise": {
        "clone": "{table}.clone()",
        "scale": "{table} * 2 - 1",
        "add": "{table} + {twin}",
        "flip": "{table}.flip({dim})",
    },
    "reduction": {
        "sum": "({table} + 1).sum({dim})",
        "amax": "(-{table}).amax({dim}, keepdim=True)",
    },
}
FAMILY_OF = {name: family for family, rows in OPERATIONS.items() for name in rows}
INDIRECT_FAMILIES = ("read", "write", "write in place")
LENGTHS = range(3, 8)


def draw_program(seed: int) -> Program:
    return _Drawing(random.Random(seed)).draw()


class _Drawing:
    def __init__(self, generator: random.Random) -> None:
        self._random = generator
        self._program = Program()
        self._shapes: dict[str, tuple[int, ...]] = {}
        """Of the tensors of values that the lines so far have made."""

    def draw(self) -> Program:
        first = self._new_values(self._random.choice(SHAPES))
        if self._random.random() < 0.3:
            self._new_input("x", self._random.choice(ALIASES).format(first))
        self._keep_if_defined(self._program)
        length = self._random.choice(LENGTHS)
        indirect_at = self._random.randrange(length)
        while (place := len(self._program.statements)) < length:
            families = INDIRECT_FAMILIES if place == indirect_at else tuple(OPERATIONS)
            self._try_statement(OPERATIONS[self._random.choice(families)])
        used = {name for line in self._program.statements for name in line.operands}
        results = [
            name
            for name in self._shapes
            if (name.startswith("v") and name not in used) or self._random.random() < 0.2
        ]
        return replace(self._program, results=tuple(results))

    def _try_statement(self, operations: dict[str, str]) -> None:
        before = self._program
        name, template = self._random.choice(list(operations.items()))
        fields = self._fields()
        wanted = [field for _, field, _, _ in string.Formatter().parse(template) if field]
        expression = template.format(**{field: fields[field]() for field in wanted})
        target = "" if name.endswith("_") else f"v{len(before.statements)}"
        statements = (*before.statements, Line(name, target, expression))
        candidate = replace(self._program, statements=statements)
        self._program = before
        self._keep_if_defined(candidate)

    def _keep_if_defined(self, candidate: Program) -> None:
        if tensors := candidate.evaluate():
            self._program = candidate
            self._shapes = {
                name: tuple(tensor.shape)
                for name, tensor in tensors.items()
                if tensor.is_floating_point()
            }

    def _fields(self) -> dict[str, Callable[[], object]]:
        """They are functions, since some add an input."""
        tables = [name for name, shape in self._shapes.items() if shape]
        # The first input and the latest value are the likeliest, which makes chains and hazards.
        table = self._random.choice([tables[0], tables[-1], self._random.choice(tables)])
        shape = self._shapes[table]
        dim = self._random.randrange(len(shape))
        count = self._random.randint(1, shape[dim])
        start = self._random.randint(0, shape[dim] - count)
        moved = (*shape[:dim], count, *shape[dim + 1 :])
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
            "source": lambda: self._values_of(moved),
            "row_source": lambda: self._values_of((row_count, *shape[1:])),
            "twin": lambda: self._values_of(shape),
            # Each index serves one line, so changing it later makes no write ambiguous.
            "used_index": lambda: self._random.choice(indices or [table]),
        }

    def _values_of(self, shape: tuple[int, ...]) -> str:
        fitting = [name for name, found in self._shapes.items() if found == shape]
        if fitting and self._random.random() < 0.7:
            return self._random.choice(fitting)
        return self._new_values(shape)

    def _new_values(self, shape: Sequence[int]) -> str:
        return self._new_input("x", f"values(device, {shape}, {self._random.randrange(2, 97)})")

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
