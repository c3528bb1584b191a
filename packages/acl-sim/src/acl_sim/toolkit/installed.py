"""Finding torch and torch_npu without importing them, which fails until the simulator is active."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from acl_sim.errors import SimulatorError


@dataclass(frozen=True)
class Stack:
    torch: Path
    torch_npu: Path

    @property
    def torch_identity(self) -> str:
        return (self.torch / "version.py").read_text()

    @property
    def identity(self) -> str:
        return self.torch_identity + (self.torch_npu / "version.py").read_text()

    @property
    def headers(self) -> Path:
        # conda's packages keep them in the prefix.
        for prefix in (self.torch, *self.torch.parents, Path(sys.prefix)):
            if (prefix / "include" / "ATen" / "ATen.h").exists():
                return prefix / "include"
        raise SimulatorError(f"the torch in {self.torch} has no C++ headers")


def find_stack() -> Stack | None:
    torch, torch_npu = _folder_of("torch"), _folder_of("torch_npu")
    if not torch or not torch_npu:
        return None
    stack = Stack(torch, torch_npu)
    if re.search(r"^(cuda|hip)\b.*= *['\"]", stack.torch_identity, re.MULTILINE):
        raise SimulatorError(
            f"torch_npu refuses the GPU build of torch in {torch}: install its +cpu build"
        )
    return stack


def _folder_of(package: str) -> Path | None:
    spec = find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None
