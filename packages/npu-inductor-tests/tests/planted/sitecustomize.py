"""With this folder on PYTHONPATH, the suite's workers get a fault in every generated kernel."""

import os
import re

# A pattern in a kernel's body, and what replaces it.
FAULTS = {
    "tail mask dropped": (r"(_mask = \w+) < .*", r"\1 >= 0"),
    "last element skipped": (r"(_mask = \w+ < .*)", r"\1 - 1"),
    "wrong stride": (r"(tl\.load\(.*\b\d+)\*(tmp\d+)", r"\1*\2 - \2"),
    "plain store for an atomic add": (r"tl\.atomic_add\((.*mask)\)", r"tl.store(\1)"),
    "atomic add unmasked": (r"(tl\.atomic_add\(.*, tmp\d+), [^,]*mask\)", r"\1)"),
    "negative index not wrapped": (r"(tmp\d+ = tmp\d+) < 0$", r"\1 < -(2**30)"),
    "reduction forgets earlier tiles": (r"= _tmp\d+ \+ (tmp\d+)$", r"= \1"),
}


def plant(pattern, replacement):
    from torch._inductor.async_compile import AsyncCompile

    load = AsyncCompile.triton

    def load_with_fault(self, name, source, *arguments, **named):
        head, marker, body = source.partition("@triton.jit")
        body = re.sub(pattern, replacement, body, flags=re.MULTILINE)
        return load(self, name, head + marker + body, *arguments, **named)

    AsyncCompile.triton = load_with_fault


if "ACCEL_TESTKIT_RUN" in os.environ:
    plant(*FAULTS[os.environ["PLANTED_FAULT"]])
