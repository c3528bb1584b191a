"""What half-precision products and convolutions cost against float32 ones, with their gradients."""

import os
import subprocess
import sys
import time
from collections.abc import Callable

from acl_sim import activate, is_active

MOST_RATIO = 1.3
ROUNDS = 7


def measure() -> bool:
    """Says whether a target was missed."""
    import torch
    from torch.nn import functional

    def step(
        function: Callable[..., torch.Tensor], shapes: list[tuple[int, ...]], dtype: torch.dtype
    ) -> Callable[[], float]:
        tensors = [torch.randn(each).to("npu", dtype).requires_grad_() for each in shapes]
        slope = torch.ones_like(function(*tensors))

        def seconds() -> float:
            torch.npu.synchronize()  # type: ignore[attr-defined]
            start = time.process_time()
            torch.autograd.grad(function(*tensors), tensors, slope)
            torch.npu.synchronize()  # type: ignore[attr-defined]
            return time.process_time() - start

        return seconds

    works: dict[str, tuple[Callable[..., torch.Tensor], list[tuple[int, ...]]]] = {
        "a linear layer on 128 tokens": (functional.linear, [(128, 2048), (2048, 2048)]),
        "with a bias, on 1,024": (functional.linear, [(1024, 1024), (1024, 1024), (1024,)]),
        "a batch of products": (torch.bmm, [(8, 512, 512), (8, 512, 512)]),
        "a 3 by 3 convolution": (functional.conv2d, [(8, 64, 56, 56), (64, 64, 3, 3)]),
    }
    is_missed = False
    for name, (function, shapes) in works.items():
        dtypes = [torch.float32, torch.bfloat16, torch.float16]
        steps = [step(function, shapes, dtype) for dtype in dtypes]
        rounds = [[each() for each in steps] for _ in range(ROUNDS)]
        single, *halves = map(min, zip(*rounds, strict=True))
        for dtype, half in zip(dtypes[1:], halves, strict=True):
            verdict = "" if half / single <= MOST_RATIO else "MISSED"
            print(f"{name:30} {dtype!s:15} {half / single:5.2f}  at most {MOST_RATIO} {verdict}")
            is_missed |= bool(verdict)
    return is_missed


if __name__ == "__main__":
    if is_active(os.environ):
        sys.exit(measure())
    environment = activate({**os.environ, "OMP_NUM_THREADS": "1"})
    sys.exit(subprocess.call([sys.executable, __file__], env=environment))
