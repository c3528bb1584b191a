"""Sharing cases out among the levels. Each costs a compilation, so a full matrix is slow."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pytest

from npu_inductor_tests.problems import Problem


def case(*values: object, id: str, level: str = "standard") -> Any:
    return pytest.param(*values, id=id, marks=pytest.mark.level(level))


def matrix(
    rows: Mapping[str, Sequence[Problem]], *, every: int, quick: Collection[str] = ()
) -> list[Any]:
    """Cases of a problem and its row's name, with ids such as `gather-float16`.

    `standard` takes diagonals: one problem in `every`, and at least one from each row.
    """
    cases = []
    for row, (name, problems) in enumerate(rows.items()):
        step = min(every, len(problems))
        for column, problem in enumerate(problems):
            identity = "-".join(filter(None, [problem.name, problem.variant, name]))
            level = "full" if (row + column) % step else "standard"
            cases.append(
                case(problem, name, id=identity, level="quick" if identity in quick else level)
            )
    if unknown := set(quick) - {each.id for each in cases}:
        raise ValueError(f"no such case: {', '.join(sorted(unknown))}")
    return cases
