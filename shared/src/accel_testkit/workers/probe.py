"""Inside a worker: prove that the device works, and find out what it really is."""

from __future__ import annotations

import ctypes
import importlib
import platform
from pathlib import Path
from typing import Any

from accel_testkit.context import Run
from accel_testkit.errors import CannotRun, NoSuchCard


def probe_device(run: Run, open_card: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"simulated": False, "cards": 1, "chip": platform.machine()}
    # A ROCm suite need not use torch, so it probes for itself.
    if run.device in ("cpu", "rocm"):
        return found
    try:
        found |= _probe_with_torch(run, open_card)
    except CannotRun:
        raise
    except Exception as error:
        raise CannotRun(f"no working {run.device} device: {_root_cause(error)}") from error
    if run.device == "npu" and found["simulated"]:
        raise CannotRun("--device npu needs a real card, but the CANN runtime here is a simulator")
    if run.device == "sim" and not found["simulated"]:
        raise CannotRun("--device sim was asked for, but a real CANN runtime was loaded")
    return found


def require_card(card: int, cards: int) -> None:
    if card >= cards:
        raise NoSuchCard(f"there is no card {card}: this node has {cards}")


def _probe_with_torch(run: Run, open_card: bool) -> dict[str, Any]:
    import torch

    if run.device_type == "npu":
        importlib.import_module("torch_npu")
    api = getattr(torch, run.device_type)
    cards = api.device_count()
    if cards == 0:
        raise CannotRun(f"no working {run.device} device: torch {torch.__version__} finds no card")
    found = {"simulated": _runtime_is_simulated(), "cards": cards}
    if not open_card:
        return found
    require_card(run.card, cards)
    api.set_device(run.card)
    # Only an allocation: a card that computes wrongly must fail cases, not prevent them.
    torch.empty(1, device=run.device_type)
    return {**found, "chip": api.get_device_name(run.card)}


def _runtime_is_simulated() -> bool:
    """Ask the library that was loaded: options and variables can mislead."""
    mappings = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    paths = {line[line.index("/") :] for line in mappings if line.endswith("/libascendcl.so")}
    return any(hasattr(ctypes.CDLL(path), "aclsimIsSimulator") for path in paths)


def _root_cause(error: BaseException) -> str:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return f"{type(error).__name__}: {str(error).strip()}"
