"""Reads the Python wrapper that Inductor generates, to see who really does the work."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

# Decompositions turn one of these into another, so a call to any of them is a fallback.
INDIRECT = re.compile(r"gather|scatter|index|embedding|take|(^|_)put_?$", re.IGNORECASE)
OPERATOR_CALL = re.compile(r"(?:torch\.ops\.(\w+)|(aten))\.(\w+)")
KERNEL_KIND = re.compile(r"'npu_kernel_type': '(\w+)'")


@dataclass
class Evidence:
    graphs: int = 0
    graphs_without_kernel: int = 0
    kernels: list[str] = field(default_factory=list)
    """Those that are generated and also launched."""
    kernel_kinds: list[str] = field(default_factory=list)
    fallbacks: list[str] = field(default_factory=list)

    def objection(self) -> str | None:
        """Why this is no proof that the operator was compiled."""
        if self.fallbacks:
            return f"calls {', '.join(dict.fromkeys(self.fallbacks))}"
        if self.graphs_without_kernel or not self.graphs:
            return "launches no generated kernel"
        return None


def read_wrappers(wrappers: Iterable[str]) -> Evidence:
    """Parses them: comments and kernel names mention ATen operators too."""
    evidence = Evidence()
    for wrapper in wrappers:
        tree = ast.parse(wrapper)
        sources = _kernel_sources(tree)
        calls = [ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)]
        launched = [name for name in sources if name in calls or f"{name}.run" in calls]
        evidence.graphs += 1
        if not launched:
            evidence.graphs_without_kernel += 1
        evidence.kernels += launched
        for name in launched:
            evidence.kernel_kinds += KERNEL_KIND.findall(sources[name])
        for found in filter(None, map(OPERATOR_CALL.match, calls)):
            if INDIRECT.search(found[3]):
                evidence.fallbacks.append(f"{found[1] or found[2]}.{found[3]}")
    return evidence


def _kernel_sources(tree: ast.Module) -> dict[str, str]:
    """Every back end defines a kernel as `name = async_compile.<back end>(...)`."""
    sources = {}
    for node in tree.body:
        match node:
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Call(func=ast.Attribute(value=ast.Name(id="async_compile")), args=args),
            ):
                texts = [str(each.value) for each in args if isinstance(each, ast.Constant)]
                sources[name] = "\n".join(texts)
    return sources
