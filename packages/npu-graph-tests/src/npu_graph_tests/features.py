"""What a chip, driver or release may lack. Each probe returns the reason, or None."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from npu_graph_tests.card import Card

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


def _refusal(attempt: Callable[[], None], reason: str) -> str | None:
    try:
        attempt()
    except RuntimeError as error:
        if not NOT_SUPPORTED.search(str(error)):
            raise
        return reason
    return None


def _unqueued_stream(card: Card) -> Any:
    """An error inside torch_npu's task queue would end all work in the process."""
    return getattr(card.api, "SyncLaunchStream", card.api.Stream)()


def _external_events(card: Card) -> str | None:
    if not hasattr(card.api, "ExternalEvent"):
        return f"torch.{card.device.type} has no ExternalEvent"

    def attempt() -> None:
        with card.on(stream := _unqueued_stream(card)):
            event = card.api.ExternalEvent()
            event.record(stream)
            stream.synchronize()

    return _refusal(attempt, f"the chip {card.chip} has no external events with this release")


def _task_updates(card: Card) -> str | None:
    if not hasattr(card.api, "graph_task_group_begin"):
        return f"torch.{card.device.type} has no graph_task_group_begin"
    x = torch.zeros(4, device=card.device)
    graph, stream = card.new_graph(), _unqueued_stream(card)
    with card.capturing(graph):
        card.api.graph_task_group_begin(card.capture_stream)
        torch.add(x, x, out=x)
        group = card.api.graph_task_group_end(card.capture_stream)

    def attempt() -> None:
        with card.on(stream):
            card.api.graph_task_update_begin(stream, group)
            try:
                torch.add(x, x, out=x)
            finally:
                with contextlib.suppress(RuntimeError):  # it is incomplete after a refusal
                    card.api.graph_task_update_end(stream)
            stream.synchronize()

    return _refusal(
        attempt,
        "the driver cannot update a graph's tasks: that takes 25.0.RC1, or 26.0.RC1 on a 310P",
    )


PROBES: dict[str, Callable[[Card], str | None]] = {
    "graphs": _graphs,
    "capture": _capture_with_this_queue,
    "bfloat16": _bfloat16,
    "float32 products": _float32_products,
    "captured random numbers": _captured_random_numbers,
    "external events": _external_events,
    "task updates": _task_updates,
}
