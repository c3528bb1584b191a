"""The covered ACL functions. The interposer, the trace and the suite's table all come from here."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Effect(Enum):
    """What a call means for the memory ledger. Its first arguments are the address and size."""

    NONE = auto()
    ALLOCATE_DEVICE = auto()
    ALLOCATE_PHYSICAL = auto()
    ALLOCATE_PINNED = auto()
    FREE_DEVICE = auto()
    FREE_PHYSICAL = auto()
    FREE_PINNED = auto()
    REPORT_MEMORY = auto()

    @property
    def allocates(self) -> bool:
        return self.name.startswith("ALLOCATE")

    @property
    def frees(self) -> bool:
        return self.name.startswith("FREE")


C_TYPES = {"ptr": "void *", "u64": "uint64_t", "u32": "uint32_t", "int": "int32_t"}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    is_output: bool
    """It points to a value of `type`, which is recorded after a call that succeeds."""


@dataclass(frozen=True)
class Symbol:
    name: str
    family: str
    parameters: tuple[Parameter, ...]
    effect: Effect

    @property
    def is_query(self) -> bool:
        """It changes nothing, so a hook may answer it alone."""
        return "Get" in self.name or "Query" in self.name


_ALLOCATE = "ptr *devPtr, u64 size, int policy"
_COPY = "ptr dst, u64 destMax, ptr src, u64 count, int kind"
_COPY_2D = "ptr dst, u64 dpitch, ptr src, u64 spitch, u64 width, u64 height, int kind"
_COPY_BATCH = (
    "ptr dsts, ptr destMaxs, ptr srcs, ptr sizes, u64 numBatches, "
    "ptr attrs, ptr attrsIndexes, u64 numAttrs, ptr failIndex"
)
_FILL = "ptr devPtr, u64 maxCount, int value, u64 count"
_VALUE = "ptr devAddr, u64 value, u32 flag, ptr stream"

# Every function returns an aclError. `*` marks an output.
_PARAMETERS = {
    "device": {
        "aclInit": "ptr configPath",
        "aclFinalize": "",
        "aclrtSetDevice": "int deviceId",
        "aclrtResetDevice": "int deviceId",
        "aclrtSynchronizeDevice": "",
        "aclrtSynchronizeDeviceWithTimeout": "int timeout",
        "aclrtGetMemInfo": "int attr, u64 *free, u64 *total",
    },
    "plain": {
        "aclrtMalloc": _ALLOCATE,
        "aclrtMallocAlign32": _ALLOCATE,
        "aclrtMallocCached": _ALLOCATE,
        "aclrtMallocWithCfg": f"{_ALLOCATE}, ptr cfg",
        "aclrtFree": "ptr devPtr",
        "aclrtFreeWithDevSync": "ptr devPtr",
    },
    "virtual": {
        "aclrtReserveMemAddress": "ptr *virPtr, u64 size, u64 alignment, ptr expectPtr, u64 flags",
        "aclrtReleaseMemAddress": "ptr virPtr",
        "aclrtMallocPhysical": "ptr *handle, u64 size, ptr prop, u64 flags",
        "aclrtFreePhysical": "ptr handle",
        "aclrtMapMem": "ptr virPtr, u64 size, u64 offset, ptr handle, u64 flags",
        "aclrtUnmapMem": "ptr virPtr",
    },
    "pinned": {
        "aclrtMallocHost": "ptr *hostPtr, u64 size",
        "aclrtMallocHostWithCfg": "ptr *hostPtr, u64 size, ptr cfg",
        "aclrtFreeHost": "ptr hostPtr",
        "aclrtFreeHostWithDevSync": "ptr hostPtr",
        "aclrtHostRegister": "ptr hostPtr, u64 size, int type, ptr *devPtr",
        "aclrtHostRegisterV2": "ptr hostPtr, u64 size, u32 flag",
        "aclrtHostUnregister": "ptr hostPtr",
    },
    "copy": {
        "aclrtMemcpy": _COPY,
        "aclrtMemcpyAsync": f"{_COPY}, ptr stream",
        "aclrtMemcpyAsyncWithCondition": f"{_COPY}, ptr stream",
        "aclrtMemcpy2d": _COPY_2D,
        "aclrtMemcpy2dAsync": f"{_COPY_2D}, ptr stream",
        "aclrtMemcpyBatch": _COPY_BATCH,
        "aclrtMemcpyBatchAsync": f"{_COPY_BATCH}, ptr stream",
        "aclrtMemset": _FILL,
        "aclrtMemsetAsync": f"{_FILL}, ptr stream",
    },
    "stream": {
        "aclrtCreateStream": "ptr *stream",
        "aclrtCreateStreamWithConfig": "ptr *stream, u32 priority, u32 flag",
        "aclrtDestroyStream": "ptr stream",
        "aclrtDestroyStreamForce": "ptr stream",
        "aclrtSynchronizeStream": "ptr stream",
        "aclrtSynchronizeStreamWithTimeout": "ptr stream, int timeout",
        "aclrtStreamQuery": "ptr stream, int *status",
        "aclrtStreamWaitEvent": "ptr stream, ptr event",
        "aclrtLaunchCallback": "ptr fn, ptr userData, int blockType, ptr stream",
        "aclrtLaunchHostFunc": "ptr stream, ptr fn, ptr args",
        "aclrtValueWrite": _VALUE,
        "aclrtValueWait": _VALUE,
    },
    "event": {
        "aclrtCreateEvent": "ptr *event",
        "aclrtCreateEventWithFlag": "ptr *event, u32 flag",
        "aclrtCreateEventExWithFlag": "ptr *event, u32 flag",
        "aclrtDestroyEvent": "ptr event",
        "aclrtRecordEvent": "ptr event, ptr stream",
        "aclrtResetEvent": "ptr event, ptr stream",
        "aclrtQueryEventStatus": "ptr event, int *status",
        "aclrtSynchronizeEvent": "ptr event",
        "aclrtSynchronizeEventWithTimeout": "ptr event, int timeout",
    },
    "graph": {
        "aclmdlRICaptureBegin": "ptr stream, int mode",
        "aclmdlRICaptureEnd": "ptr stream, ptr *modelRI",
        "aclmdlRIExecuteAsync": "ptr modelRI, ptr stream",
        "aclmdlRIDestroy": "ptr modelRI",
        "aclmdlRICaptureTaskGrpBegin": "ptr stream",
        "aclmdlRICaptureTaskGrpEnd": "ptr stream, ptr *handle",
        "aclmdlRICaptureTaskUpdateBegin": "ptr stream, ptr handle",
        "aclmdlRICaptureTaskUpdateEnd": "ptr stream",
    },
}
_EFFECTS = {
    "aclrtMalloc": Effect.ALLOCATE_DEVICE,
    "aclrtMallocAlign32": Effect.ALLOCATE_DEVICE,
    "aclrtMallocCached": Effect.ALLOCATE_DEVICE,
    "aclrtMallocWithCfg": Effect.ALLOCATE_DEVICE,
    "aclrtMallocPhysical": Effect.ALLOCATE_PHYSICAL,
    "aclrtMallocHost": Effect.ALLOCATE_PINNED,
    "aclrtMallocHostWithCfg": Effect.ALLOCATE_PINNED,
    "aclrtFree": Effect.FREE_DEVICE,
    "aclrtFreeWithDevSync": Effect.FREE_DEVICE,
    "aclrtFreePhysical": Effect.FREE_PHYSICAL,
    "aclrtFreeHost": Effect.FREE_PINNED,
    "aclrtFreeHostWithDevSync": Effect.FREE_PINNED,
    "aclrtGetMemInfo": Effect.REPORT_MEMORY,
}


def _parse(parameters: str) -> tuple[Parameter, ...]:
    pairs = (each.split() for each in parameters.split(",") if each)
    return tuple(Parameter(name.lstrip("*"), type_, "*" in name) for type_, name in pairs)


SYMBOLS = {
    name: Symbol(name, family, _parse(parameters), _EFFECTS.get(name, Effect.NONE))
    for family, functions in _PARAMETERS.items()
    for name, parameters in functions.items()
}
NUMBERS = {name: number for number, name in enumerate(SYMBOLS)}
"""How the interposer's settings and records name a symbol."""
