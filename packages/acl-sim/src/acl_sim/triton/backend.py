"""Replaces what triton-ascend needs CANN's compiler and driver for, and nothing above that."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from acl_sim.triton.interpreter.intrinsics import INTRINSICS
from acl_sim.triton.interpreter.language import language_lock


def _npu() -> Any:
    import torch_npu

    return torch_npu.npu


class Driver(DriverBase):  # type: ignore[misc]
    @classmethod
    def is_active(cls) -> bool:
        return True

    @property
    def utils(self) -> Driver:
        return self

    def get_current_target(self) -> Any:
        return GPUTarget("npu", os.environ["ACL_SIM_CHIP_NAME"], 0)

    def get_current_device(self) -> int:
        return int(_npu().current_device())

    def set_current_device(self, device: int) -> None:
        _npu().set_device(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return int(_npu().current_stream(device).npu_stream)

    def get_device_interface(self) -> Any:
        return _npu()

    def get_device_properties(self, device: object) -> dict[str, int]:
        card = _npu().get_device_properties(self.get_current_device())
        cores = {"num_aicore": card.cube_core_num, "num_vectorcore": card.vector_core_num}
        return {"max_shared_mem": 1, **cores}

    def get_benchmarker(self) -> Callable[..., Sequence[float]]:
        return _run_untimed


def _run_untimed(call: Callable[[], object], *, quantiles: Sequence[float]) -> list[float]:
    """`triton.autotune` tries each configuration once, finds them equal, and takes the first."""
    call()
    return [1.0] * len(quantiles)


def _compile(src: Any, target: Any = None, options: dict[str, Any] | None = None) -> Any:
    from acl_sim.triton.kernel import InterpretedKernel  # it needs torch, which may be half loaded

    return InterpretedKernel(src, target, options)


def install(triton: Any) -> None:
    backends = triton.backends.backends
    backends["ascend"] = dataclasses.replace(backends["ascend"], driver=Driver)
    triton.compile = triton.compiler.compile = _compile
    _lock_front_end()
    _add_later_modules(triton)
    is_950 = os.environ["ACL_SIM_CHIP_NAME"].startswith("Ascend950")
    for name in ("core", "semantic"):
        vars(sys.modules[f"triton.triton_patch.language.{name}"])["is_compile_on_910_95"] = is_950


def _lock_front_end() -> None:
    """torch_npu compiles in threads, while another may be running a kernel."""
    modules = [sys.modules[f"triton.compiler.{name}"] for name in ("code_generator", "compiler")]
    front_end = modules[0].ast_to_ttir

    @functools.wraps(front_end)
    def locked(*arguments: Any, **named: Any) -> Any:
        with language_lock():
            return front_end(*arguments, **named)

    for module in modules:
        vars(module)["ast_to_ttir"] = locked


def _add_later_modules(triton: Any) -> None:
    """What torch_npu imports from triton-ascend releases that are later than PyPI's."""
    extra = triton.language.extra
    extension = ModuleType(f"{extra.__name__}.cann.extension")
    vars(extension).update(
        {each.__name__: triton.language.core.builtin(each) for each in INTRINSICS}
    )
    for name in ("extract_slice", "get_element", "insert_slice"):
        setattr(extension, name, getattr(triton.language, name))
    extra.cann = ModuleType(f"{extra.__name__}.cann")
    sys.modules[extra.cann.__name__] = extra.cann
    for name, module in {"extension": extension, "libdevice": extra.ascend.libdevice}.items():
        setattr(extra.cann, name, module)
        sys.modules[f"{extra.cann.__name__}.{name}"] = module
    # Without it torch_npu silently gives up its own code generator for Inductor's stock one.
    # In this release, `ir.load_dialects` has loaded them all.
    triton._C.libtriton.ascend.ir = SimpleNamespace(load_dialects=lambda context: None)
