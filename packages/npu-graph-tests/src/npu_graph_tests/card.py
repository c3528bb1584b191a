"""The card under test, through whichever of `torch.npu` and `torch.cuda` drives it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch

import accel_testkit

Result = TypeVar("Result")
Probe = Callable[["Card"], str | None]
"""Returns why the stack lacks a feature, or None."""

# Streams come from a pool of 32, so new `Stream()` objects soon alias. These are made once.
SIDE_STREAMS = 8
DELAY_SECONDS = 0.0005
DELAY_MATRIX_SIZES = (128, 256, 512, 1024, 2048, 4096)


@dataclass
class Captured(Generic[Result]):
    graph: Any
    result: Result

    def replay(self) -> Result:
        self.graph.replay()
        return self.result


class Card:
    def __init__(self, device: torch.device, probes: Mapping[str, Probe]) -> None:
        self.device = device
        self._probes = probes
        self.api: Any = torch.get_device_module(device)
        self.chip: str = self.api.get_device_name(device)
        if device.type == "npu":
            # Before the 910B, torch_npu would compile its operators, and refuse those in a capture.
            self.api.set_compile_mode(jit_compile=False)
            self.api.config.allow_internal_format = False
        self._lacking: dict[str, str | None] = {}
        self._unfinished_captures = 0
        self.capture_stream = self.api.Stream()
        self.sides = [self.api.Stream() for _ in range(SIDE_STREAMS)]
        self._streams = [self.api.current_stream(), self.capture_stream, *self.sides]
        self._delay_matrix = self._make_delay_matrix()
        self._scratch = {stream: torch.empty_like(self._delay_matrix) for stream in self._streams}
        for stream in self._streams:  # CUDA's BLAS sets a stream up at first use, not in a capture
            with self.on(stream):
                self.delay()
        self.api.synchronize()

    def on(self, stream: Any) -> contextlib.AbstractContextManager[None]:
        return self.api.stream(stream)  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def forked(self, stream: Any) -> Iterator[None]:
        """Work on the stream, after what the current stream holds. The caller joins it."""
        stream.wait_stream(self.api.current_stream())
        self.complete_fork()
        with self.on(stream):
            yield

    def join(self, *streams: Any) -> None:
        for stream in streams:
            self.api.current_stream().wait_stream(stream)

    def delay(self) -> None:
        """Keep the current stream busy, so that work that fails to wait for it overtakes it."""
        torch.mm(
            self._delay_matrix, self._delay_matrix, out=self._scratch[self.api.current_stream()]
        )

    def drain(self) -> None:
        """Empty torch_npu's task queue, as asking for a raw stream does."""
        getattr(self.capture_stream, "npu_stream", None)

    def complete_fork(self) -> None:
        """Some releases race after a captured wait. One case shows it; no other may be flaky."""
        if self.api.is_current_stream_capturing():
            self.drain()

    def new_graph(self) -> Any:
        self.need("graphs", "capture")
        return self.unchecked_graph()

    def unchecked_graph(self) -> Any:
        return getattr(self.api, f"{self.device.type.upper()}Graph")()

    @contextlib.contextmanager
    def capturing(self, graph: Any, pool: Any = None, mode: str = "global") -> Iterator[None]:
        """Unlike `torch.npu.graph`, it leaves the caches alone and survives a failed capture."""
        self.api.synchronize()
        with self.on(self.capture_stream):
            graph.capture_begin(pool=pool, capture_error_mode=mode)
            self._unfinished_captures += 1
            try:
                yield
            except BaseException:
                with contextlib.suppress(RuntimeError):  # the first error is the one to report
                    graph.capture_end()
                raise
            graph.capture_end()
            self._unfinished_captures -= 1

    def capture(self, body: Callable[[], Result], pool: Any = None) -> Captured[Result]:
        graph = self.new_graph()
        with self.capturing(graph, pool):
            return Captured(graph, body())

    def lacks(self, feature: str) -> str | None:
        """Why this stack lacks a feature, if it does. Each is probed once."""
        if feature not in self._lacking:
            self._lacking[feature] = self._probes[feature](self)
        return self._lacking[feature]

    def need(self, *features: str) -> None:
        """Ends the case as unsupported if this stack lacks one of the features."""
        for feature in features:
            if reason := self.lacks(feature):
                accel_testkit.unsupported(reason)

    def require(self, *names: str) -> None:
        """Ends the case as unsupported if this stack lacks one of the functions."""
        for name in names:
            if not hasattr(self.api, name):
                accel_testkit.unsupported(f"torch.{self.device.type} has no {name}")

    def is_healthy(self) -> bool:
        """Whether the next case can trust this process."""
        try:
            # After an error, torch_npu's task queue drops what it is given, and says nothing.
            # A stream that was left in a task update refuses an event.
            markers = [stream.record_event() for stream in self._streams]
            self.api.synchronize()
            for stream in self._streams:
                with self.on(stream):
                    if self.api.is_current_stream_capturing():
                        return False
            if self._unfinished_captures:
                self.api.empty_cache()  # torch_npu 2.10's allocator may still be capturing
                self._unfinished_captures = 0
            is_restored = self.api.current_stream() == self._streams[0]
            return is_restored and all(marker.query() for marker in markers)
        except RuntimeError:
            return False

    def _make_delay_matrix(self) -> torch.Tensor:
        """A matrix whose square takes much longer than a launch, however fast the card is."""
        repeats = 4
        for size in DELAY_MATRIX_SIZES:
            matrix = torch.ones(size, size, device=self.device)
            torch.mm(matrix, matrix).cpu()
            start = time.perf_counter()
            for _ in range(repeats):
                torch.mm(matrix, matrix)
            self.api.synchronize()
            if time.perf_counter() - start >= repeats * DELAY_SECONDS:
                break
        return matrix
