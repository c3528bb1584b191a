"""What a chip, driver or release may lack. Each probe returns the reason, or None."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
import sys
from pathlib import Path

import torch

from npu_graph_tests.card import Card, Probe

FEATURE_NOT_SUPPORTED = 207000
# The second is the firmware's refusal to update a kernel.
NOT_SUPPORTED = re.compile(rf"\b({FEATURE_NOT_SUPPORTED}|207019)\b")


def _graphs(card: Card) -> str | None:
    """It asks the runtime itself, since torch_npu does not recover from a refused capture."""
    if card.device.type != "npu":
        return None
    runtime = ctypes.CDLL("libascendcl.so")
    if not hasattr(card.api, "NPUGraph") or not hasattr(runtime, "aclmdlRICaptureGetInfo"):
        return "this release has no graphs"
    stream = ctypes.c_void_p(card.capture_stream.npu_stream)
    status, graph = ctypes.c_int(), ctypes.c_void_p()
    code = runtime.aclmdlRICaptureGetInfo(stream, ctypes.byref(status), ctypes.byref(graph))
    return f"the chip {card.chip} has no graphs" if code == FEATURE_NOT_SUPPORTED else None


def _capture_with_this_queue(card: Card) -> str | None:
    if card.device.type == "npu" and os.environ.get("TASK_QUEUE_ENABLE") == "2":
        return "torch_npu refuses to capture with TASK_QUEUE_ENABLE=2"
    return None


def _bfloat16(card: Card) -> str | None:
    return None if card.api.is_bf16_supported() else f"the chip {card.chip} has no bfloat16"


def _infinities(card: Card) -> str | None:
    if card.device.type == "npu" and not card.api.utils.is_support_inf_nan():
        return f"the chip {card.chip} saturates where others give infinity"
    return None


def _float32_products(card: Card) -> str | None:
    beyond_float16 = torch.full((16, 16), 1 + 2**-12)
    product = beyond_float16.to(card.device) @ torch.eye(16).to(card.device)
    if torch.equal(product.cpu(), torch.ones(16, 16)):
        return f"the chip {card.chip} multiplies float32 matrices in float16"
    return None


def _captured_random_numbers(card: Card) -> str | None:
    try:
        card.capture(lambda: torch.rand(4, device=card.device))
    except RuntimeError as error:
        if "during NPU graph capture" not in str(error):
            raise
        return "this release refuses random operators in a capture"
    return None


def _external_events(card: Card) -> str | None:
    """Newer releases make them of words of memory, and do not notice if the chip refuses that."""
    if not hasattr(card.api, "ExternalEvent"):
        return f"torch.{card.device.type} has no ExternalEvent"
    runtime = ctypes.CDLL("libascendcl.so")
    if not hasattr(runtime, "aclrtValueWrite"):
        return None
    word = torch.empty(4, dtype=torch.int64, device=card.device)
    address = ctypes.c_void_p(word.data_ptr())
    stream = ctypes.c_void_p(card.api.current_stream().npu_stream)
    code = runtime.aclrtValueWrite(address, ctypes.c_uint64(0), 0, stream)
    card.api.synchronize()
    if code == FEATURE_NOT_SUPPORTED and _release_can_call("aclrtValueWait"):
        return f"this release's external events wait on memory, which the chip {card.chip} cannot"
    return None


def _release_can_call(function: str) -> bool:
    library = Path(sys.modules["torch_npu"].__file__ or "").with_name("lib") / "libtorch_npu.so"
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as names:
        return names.find(function.encode()) >= 0


def _task_updates(card: Card) -> str | None:
    if not hasattr(card.api, "graph_task_group_begin"):
        return f"torch.{card.device.type} has no graph_task_group_begin"
    x = torch.zeros(4, device=card.device)
    graph = card.new_graph()
    with card.capturing(graph):
        card.api.graph_task_group_begin(card.capture_stream)
        torch.add(x, x, out=x)
        group = card.api.graph_task_group_end(card.capture_stream)
    # It goes round torch_npu's task queue, where an error would end all work in the process.
    stream = getattr(card.api, "SyncLaunchStream", card.api.Stream)()
    try:
        with card.on(stream):
            card.api.graph_task_update_begin(stream, group)
            try:
                torch.add(x, x, out=x)
            finally:
                with contextlib.suppress(RuntimeError):  # it is incomplete after a refusal
                    card.api.graph_task_update_end(stream)
    except RuntimeError as error:
        if not NOT_SUPPORTED.search(str(error)):
            raise
        return "the driver cannot update tasks: that takes 25.0.RC1, or 26.0.RC1 on a 310P"
    stream.synchronize()
    return None


PROBES: dict[str, Probe] = {
    "graphs": _graphs,
    "capture": _capture_with_this_queue,
    "bfloat16": _bfloat16,
    "infinities": _infinities,
    "float32 products": _float32_products,
    "captured random numbers": _captured_random_numbers,
    "external events": _external_events,
    "task updates": _task_updates,
}
