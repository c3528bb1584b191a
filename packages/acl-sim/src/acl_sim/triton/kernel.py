"""What `triton.compile` returns on the simulator: a kernel that is interpreted in stream order."""

from __future__ import annotations

import hashlib
import itertools
import os
import traceback
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton._C.libtriton import ir

from acl_sim import host_kernels
from acl_sim.host_kernels import Mode, View
from acl_sim.settings import is_shapes_only
from acl_sim.triton import real_compiler, sparing
from acl_sim.triton.errors import CannotInterpret, KernelFault
from acl_sim.triton.interpreter.builder import BUILDER, to_tensor
from acl_sim.triton.interpreter.language import as_python, interpreting
from acl_sim.triton.interpreter.memory import Allocation, Memory, pointer_to
from acl_sim.triton.interpreter.source import FILE_PREFIX, require_known_names


class InterpretedKernel:
    """Has the members of Triton's `CompiledKernel` that Triton's and torch_npu's launchers use."""

    launch_enter_hook = launch_exit_hook = None
    n_regs = n_spills = shared = 0
    function = None

    def __init__(self, src: Any, target: Any = None, options: dict[str, Any] | None = None) -> None:
        options = options or {}
        require_known_names(src.fn)
        _require_compilable(
            src, target or triton.runtime.driver.active.get_current_target(), options
        )
        self.src = src
        self.name: str = src.name
        self.hash = hashlib.sha256(f"{src.fn.src}{src.constants}".encode()).hexdigest()
        self.metadata = SimpleNamespace(
            name=self.name,
            target=target,
            debug=bool(options.get("debug")),
            num_warps=options.get("num_warps", 1),
            num_ctas=1,
            cluster_dims=(1, 1, 1),
            required_ub_bits=0,
        )
        self.packed_metadata = {"kernel_name": self.name, "hash": self.hash}

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        """As on a card, the grid has three sizes, and the arguments leave out the constants."""

        def launch(*values: Any, stream: int | None = None) -> None:
            if stream is None:
                stream = triton.runtime.driver.active.get_current_stream()
            self._launch((grid[0], grid[1], grid[2]), stream, values)

        return launch

    def _init_handles(self) -> None:
        """There is no binary to load."""

    def launch_metadata(self, *arguments: Any) -> None:
        """Only launch hooks would read it."""

    def run(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        _function, _metadata, _launch_metadata, _on_enter, _on_exit, *values = rest
        self._launch((x, y, z), stream, values)

    def _launch(self, grid: Sequence[int], stream: int, values: Sequence[Any]) -> None:
        constants = self.src.constants
        names = [each.name for each in self.src.fn.params if not each.is_constexpr]
        if len(values) < len(names):  # Inductor leaves out the arguments that are None
            names = [name for name in names if constants.get(name, 0) is not None]
        if len(values) != len(names):
            raise TypeError(f"{self.name} takes {len(names)} arguments, not {len(values)}")
        arguments = dict(constants)
        storages: dict[str, View] = {}
        tensors: dict[str, torch.Tensor] = {}
        for name, value in zip(names, values, strict=True):
            if name in constants:
                continue
            kind = tl.str_to_ty(self.src.signature[name])
            if kind.is_ptr():
                tensor = tensors[name] = _device_tensor(name, value)
                storage = tensor.untyped_storage()
                value = pointer_to(len(storages), int(tensor.storage_offset()) * tensor.itemsize)
                storages[name] = View(storage.data_ptr(), 1, [storage.nbytes()], [1], Mode.MAP)
            arguments[name] = to_tensor(np.array(value), kind)

        spared = (
            sparing.Launch(self.src.fn, tensors, storages) if is_shapes_only(os.environ) else None
        )

        def body(host_addresses: Sequence[int]) -> str | None:
            allocations = [
                Allocation(name, view.address, host_address, view.sizes[0])
                for (name, view), host_address in zip(storages.items(), host_addresses, strict=True)
            ]
            if spared:
                return spared.run(
                    allocations, lambda memory: self._interpret(grid, arguments, memory)
                )
            memory = Memory(allocations, checks_races=os.environ.get("ACL_SIM_CHECKING") == "1")
            failure = self._interpret(grid, arguments, memory)
            memory.report_accesses()
            return failure

        # Asking for a stream's handle waits until torch_npu's task queue is empty.
        torch.npu.current_stream().npu_stream  # type: ignore[attr-defined]  # noqa: B018
        host_kernels.launch(self.name, list(storages.values()), body, stream, tracks_values=True)

    def _interpret(
        self, grid: Sequence[int], arguments: dict[str, Any], memory: Memory
    ) -> str | None:
        with interpreting():
            BUILDER.prepare(memory, grid, self.metadata.debug)
            python = as_python(self.src.fn)
            for program in itertools.product(*map(range, grid)):
                BUILDER.set_grid_idx(*program)
                try:
                    python(**arguments)
                except Exception as error:
                    return f"{_describe(error)}\n  in program {program} of the grid {grid}"
        return None


def _require_compilable(src: Any, target: Any, options: dict[str, Any]) -> None:
    """The interpreter would run programs that Triton refuses to compile."""
    backend = triton.compiler.make_backend(target)
    context = ir.context()
    ir.load_dialects(context)
    context.disable_multithreading()
    if real_compiler.is_enabled():
        options = real_compiler.options_on(target.arch, options)
    parsed = backend.parse_options(options)
    functions = backend.get_codegen_implementation()
    module = src.make_ir(parsed, functions, backend.get_module_map(), context)
    if real_compiler.is_enabled():
        real_compiler.require_compilable(module, backend, parsed)


def _device_tensor(name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        value = getattr(value, "base", value)  # triton.reinterpret
    if not isinstance(value, torch.Tensor) or value.device.type != "npu":
        found = f"on {value.device}" if isinstance(value, torch.Tensor) else type(value).__name__
        raise ValueError(f"the pointer argument {name} must be a tensor on an NPU; it is {found}")
    return value


def _describe(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"\n  at {each.line}" for each in frames if each.filename.startswith(FILE_PREFIX)]
    kind = "" if isinstance(error, KernelFault | CannotInterpret) else f"{type(error).__name__}: "
    return f"{kind}{error}{''.join(reversed(lines))}"
