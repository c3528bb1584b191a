"""Lets Inductor fall back to ATen in a user's CI, as it does anywhere else.

Where the variable CI is set, torch refuses to fall back for an operator that has a decomposition.
The check is meant for torch's own repository, and torch_npu drops decompositions on purpose.
"""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any


def install(_: ModuleType) -> None:
    graph: Any = importlib.import_module("torch._inductor.graph")
    graph.make_fallback = functools.partial(graph.make_fallback, warn=False)
