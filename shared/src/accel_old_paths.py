"""Keeps a released import path working after its module has moved.

It stands outside `accel_testkit` so that a light program can use it without importing pytest.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Redirection(MetaPathFinder, Loader):
    def __init__(self, new_names: Mapping[str, str]) -> None:
        self.new_names = new_names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self.new_names else None

    def exec_module(self, module: ModuleType) -> None:
        # The importer returns whatever stands here, so both paths give one module.
        sys.modules[module.__name__] = import_module(self.new_names[module.__name__])


def keep_old_paths(package: str, moves: Mapping[str, str]) -> None:
    """`moves` gives the new path for each old one. Both are relative to the package."""
    new_names = {f"{package}.{old}": f"{package}.{new}" for old, new in moves.items()}
    sys.meta_path.insert(0, _Redirection(new_names))
