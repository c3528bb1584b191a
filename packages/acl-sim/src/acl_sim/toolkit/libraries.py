"""The libraries of the toolkit, and what each is made from."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from acl_sim.toolkit.cache import cached, digest
from acl_sim.toolkit.compiler import NATIVE, compile_library, dynamic_symbols, one_unit
from acl_sim.toolkit.installed import Stack

RUNTIME = "libascendcl.so"
BRIDGE = "libaclsim_aten.so"
WATCHER = "libaclsim_watcher.so"
ATB = "libaclsim_atb.so"
COMPILED_OPERATORS = "libaclsim_aclop.so"
# torch_npu opens these by name. They link the runtime, which has all that it needs from them.
EMPTY_LIBRARIES = (
    "libhcomm.so",
    "libge_runner.so",
    "libgraph.so",
    "libacl_tdt_channel.so",
    "libascend_hal.so",
    "libmspti.so",
)
CANN_SYMBOL = re.compile(r"(acl|rt[A-Z]|Msprof|Hccl)\w+")


def runtime() -> Path:
    return _compiled(RUNTIME, "runtime", ["-std=c++17", "-O2", "-ldl"], "")


def bridge(stack: Stack) -> Path:
    flags = ["-std=c++20", "-O2", "-DNDEBUG", "-isystem", str(stack.headers)]
    flags.append(f"-L{stack.torch / 'lib'}")
    return _compiled(BRIDGE, "bridge", [*flags, "-ltorch_cpu", "-lc10"], stack.torch_identity)


def watcher(stack: Stack) -> Path:
    """Only a run with a summary needs it. It is loaded after the libraries that it links."""
    headers = stack.torch_npu / "include"
    folders = [stack.headers, headers, headers / "third_party" / "acl" / "inc"]
    # Without NDEBUG, RecordFunction has a member that the wheel's lacks.
    flags = ["-std=c++20", "-O1", "-DNDEBUG", *(f"-isystem{folder}" for folder in folders)]
    flags += [f"-L{package / 'lib'}" for package in (stack.torch, stack.torch_npu)]
    flags += ["-ltorch_npu", "-ltorch_cpu", "-lc10", str(runtime())]
    return _compiled(WATCHER, "watcher", flags, stack.identity)


def atb() -> Path:
    return _compiled(ATB, "atb", ["-std=c++17", "-O1"], "")


def install(library: Path, folder: Path) -> None:
    shutil.copy(library, folder)


def operators_called_by(stack: Stack) -> set[str]:
    names = _names_in(stack, rb"aclnn\w+GetWorkspaceSize")
    return {name.removesuffix("GetWorkspaceSize") for name in names}


def write_operators(stack: Stack, folder: Path) -> None:
    """One that is not modelled fails by name, unless torch_npu has a way round its absence."""
    from acl_sim.operators import OPERATORS
    from acl_sim.operators.row.facts import all_facts
    from acl_sim.toolkit.generated import operator_functions, operators_without_rows

    with_fallback = {name for name, facts in all_facts().items() if facts.has_fallback}
    absent = operators_called_by(stack) - OPERATORS.keys() - with_fallback
    rows = [each for each in OPERATORS.values() if each.name.startswith("aclnn")]
    source = operator_functions(rows) + operators_without_rows(absent)
    _link(folder / "libopapi.so", source, [BRIDGE])
    _link(folder / "libnnopbase.so", "", [BRIDGE])
    compiled = [each for each in OPERATORS.values() if each.is_compiled]
    _link(folder / COMPILED_OPERATORS, operator_functions(compiled), [BRIDGE])
    of_atb = [each for each in OPERATORS.values() if each.is_atb]
    _link(folder / "libatb.so", operator_functions(of_atb), [ATB, BRIDGE])


def write_unmodelled(stack: Stack, folder: Path) -> None:
    """Binding is immediate, so every symbol that this release links must exist."""
    from acl_sim.toolkit.generated import failing_functions

    users = [*stack.torch_npu.glob("lib/*.so"), *stack.torch_npu.glob("_C.*.so")]
    linked = set(filter(CANN_SYMBOL.fullmatch, dynamic_symbols(users, defined=False)))
    modelled = dynamic_symbols([folder / RUNTIME, folder / BRIDGE], defined=True)
    collectives = _names_in(stack, rb"Hccl[A-Z]\w+") - modelled
    absent = linked - collectives - modelled
    _link(folder / "libhccl.so", failing_functions(collectives))
    _link(folder / "libacl_op_compiler.so", failing_functions(absent), [COMPILED_OPERATORS])
    _link(folder / "libmsprofiler.so", failing_functions(["aclprofInit"]))
    for name in EMPTY_LIBRARIES:
        _link(folder / name, "")


def _compiled(name: str, sources: str, flags: Sequence[str], identity: str) -> Path:
    def fill(folder: Path) -> None:
        print(f"acl-sim: compiling the {sources}, once", file=sys.stderr)
        compile_library(folder / name, one_unit((NATIVE / sources).rglob("*.cpp")), flags, "c++")

    # Environments that hold the same torch share one build, wherever they lie.
    options = [flag for flag in flags if "/" not in flag]
    shared_headers = (*sorted(NATIVE.glob("*.h")), NATIVE / "runtime" / "base" / "abi.h")
    key = digest(NATIVE / sources, *shared_headers, *options, identity, os.environ.get("CXX", ""))
    return cached(sources, key, fill) / name


def _link(library: Path, source: str, others: Sequence[str] = ()) -> None:
    needed = [str(library.parent / name) for name in (*others, RUNTIME)]
    compile_library(library, f'#include "bridge/row.h"\n{source}', needed, "c")


def _names_in(stack: Stack, pattern: bytes) -> set[str]:
    """The names that torch_npu may look up: they stand in its library as whole strings."""
    library = (stack.torch_npu / "lib" / "libtorch_npu.so").read_bytes()
    return {name.decode() for name in re.findall(b"(%s)\0" % pattern, library)}
