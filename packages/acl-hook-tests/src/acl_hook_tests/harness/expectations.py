"""The calls that each step of the workload must make, according to torch_npu's source."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from acl_hook_tests.harness.plan import MODES

LINKED, LOOKED_UP = "linked", "looked up"
_VIRTUAL = ("expandable",)
_WHOLE = tuple(mode for mode in MODES if mode not in _VIRTUAL)


@dataclass(frozen=True)
class Expectation:
    name: str
    step: str | None
    """None for a call that may come at any time."""
    routes: dict[str, str]
    """Any one of these symbols will do: torch_npu chooses by CANN's version and the chip."""
    modes: Collection[str] = tuple(MODES)


def _linked(*symbols: str) -> dict[str, str]:
    return dict.fromkeys(symbols, LINKED)


def _looked_up(*symbols: str) -> dict[str, str]:
    return dict.fromkeys(symbols, LOOKED_UP)


DEVICE_SYNCS = ("aclrtSynchronizeDeviceWithTimeout", "aclrtSynchronizeDevice")
EXPECTATIONS = [
    Expectation("init", None, _linked("aclInit")),
    Expectation("set-device", None, _linked("aclrtSetDevice")),
    Expectation("sync-device", "copy", _looked_up(*DEVICE_SYNCS)),
    Expectation("memory-info", "allocate", _linked("aclrtGetMemInfo")),
    Expectation(
        "allocate", "allocate", _looked_up("aclrtMallocAlign32") | _linked("aclrtMalloc"), _WHOLE
    ),
    Expectation("free", "allocate", _linked("aclrtFree"), _WHOLE),
    Expectation("reserve", "allocate", _looked_up("aclrtReserveMemAddress"), _VIRTUAL),
    Expectation("allocate-physical", "allocate", _looked_up("aclrtMallocPhysical"), _VIRTUAL),
    Expectation("map", "allocate", _looked_up("aclrtMapMem"), _VIRTUAL),
    Expectation("unmap", "allocate", _looked_up("aclrtUnmapMem"), _VIRTUAL),
    Expectation("free-physical", "allocate", _looked_up("aclrtFreePhysical"), _VIRTUAL),
    Expectation("release", "allocate", _looked_up("aclrtReleaseMemAddress"), _VIRTUAL),
    Expectation("pin", "pin", _looked_up("aclrtMallocHostWithCfg") | _linked("aclrtMallocHost")),
    Expectation("free-pinned", "pin", _linked("aclrtFreeHost")),
    Expectation("copy", "copy", _linked("aclrtMemcpy")),
    Expectation("copy-async", "pin", _linked("aclrtMemcpyAsync")),
    Expectation("finalize", None, _linked("aclFinalize")),
    Expectation(
        "create-stream",
        None,
        _looked_up("aclrtCreateStreamWithConfig") | _linked("aclrtCreateStream"),
    ),
    Expectation("sync-stream", "start", _looked_up("aclrtSynchronizeStreamWithTimeout")),
    Expectation("wait-event", "streams", _linked("aclrtStreamWaitEvent")),
    Expectation(
        "create-event",
        "streams",
        _looked_up("aclrtCreateEventExWithFlag", "aclrtCreateEventWithFlag"),
    ),
    Expectation("record-event", "streams", _linked("aclrtRecordEvent")),
    Expectation("sync-event", "streams", _linked("aclrtSynchronizeEvent")),
    Expectation("query-event", "streams", _looked_up("aclrtQueryEventStatus")),
    Expectation("destroy-event", None, _linked("aclrtDestroyEvent")),
    Expectation("begin-capture", "graph", _looked_up("aclmdlRICaptureBegin")),
    Expectation("end-capture", "graph", _looked_up("aclmdlRICaptureEnd")),
    Expectation("replay", "graph", _looked_up("aclmdlRIExecuteAsync")),
    Expectation("destroy-graph", "graph", _looked_up("aclmdlRIDestroy")),
]
ROUTES = {
    **{symbol: route for each in EXPECTATIONS for symbol, route in each.routes.items()},
    # The workload may make these calls too.
    **_linked("aclrtResetDevice"),
    **_looked_up("aclrtMemcpyAsyncWithCondition", "aclrtDestroyStreamForce"),
    "aclrtSynchronizeStream": "both",
}
