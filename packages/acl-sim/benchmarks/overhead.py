"""What the simulator costs against CPU eager and against torch_npu alone, and what checking adds.

`--tiny` measures only the small operator.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from acl_sim.operators import OPERATORS
from acl_sim.toolkit import build_toolkit
from acl_sim.toolkit.compiler import compile_library
from acl_sim.toolkit.generated import operator_functions
from acl_sim.toolkit.libraries import BRIDGE, RUNTIME

MEASURE = Path(__file__).with_name("_measure.py")
# Takes aclnnAdd's place, so that one process can time it as it is and doing nothing.
SWITCH = """
ACLSIM_API int does_nothing = 0;

ACLSIM_API int aclnnAddGetWorkspaceSize(const void *x, const void *y, const void *alpha,
                                        const void *out, uint64_t *size, void **executor) {
    if (!does_nothing) return SimulatedGetWorkspaceSize(x, y, alpha, out, size, executor);
    *size = 0;
    return 0;
}

ACLSIM_API int aclnnAdd(void *workspace, uint64_t size, void *executor, void *stream) {
    return does_nothing ? 0 : aclsimExecute(workspace, size, executor, stream);
}
"""


def build_switch(folder: Path) -> dict[str, str]:
    """Returns the variables that make torch_npu load it."""
    source = operator_functions([OPERATORS["aclnnAdd"]]).replace("aclnnAdd", "Simulated")
    library = folder / "op_api" / "lib" / "libcust_opapi.so"
    library.parent.mkdir(parents=True)
    needed = [str(build_toolkit() / "lib64" / name) for name in (BRIDGE, RUNTIME)]
    compile_library(library, f'#include "bridge/row.h"\n{source}{SWITCH}', ["-O2", *needed], "c")
    return {"ASCEND_CUSTOM_OPP_PATH": str(folder), "ADD_SWITCH": str(library)}


def measure(queue: str, *options: str) -> Any:
    command = [sys.executable, "-m", "acl_sim", "run", *options, "--", sys.executable, str(MEASURE)]
    command += sys.argv[1:]
    output = subprocess.check_output(command, env={**os.environ, "TASK_QUEUE_ENABLE": queue})
    return json.loads(output.splitlines()[-1])


def report(queue: str) -> bool:
    """Says whether a target was missed."""
    plain = measure(queue, "--no-check")
    (cpu, card), empty = plain["tiny"], plain["empty"]
    print(f"TASK_QUEUE_ENABLE={queue}")
    print(f"a 4-element add takes {card * 1e6:.2f} us; torch_npu's empty call {empty * 1e6:.2f}")
    print(f"and the same add on the CPU {cpu * 1e6:.2f}")
    rows = [("a 4-element add, against those two together", card / (empty + cpu), 1.15)]
    if "--tiny" not in sys.argv:
        checked = measure(queue, "--check")
        rows.append(
            ("GPT-2, 128 tokens, against the CPU", plain["gpt2"][1] / plain["gpt2"][0], 1.5)
        )
        for key, name in [("gpt2", "GPT-2, 128 tokens"), ("tiny", "a 4-element add")]:
            (cpu, card), (checked_cpu, checked_card) = plain[key], checked[key]
            rows.append(
                (f"{name}, cost of checking", checked_card / checked_cpu / (card / cpu), 1.2)
            )
        for label, figures in [("", plain), (", checking", checked)]:
            rows.append((f"ten times the operations{label}", figures["scaling"], 11))
            rows.append((f"MiB grown over a million operations{label}", figures["growth"], 16))
    for name, value, limit in rows:
        print(f"{name:52} {value:6.2f}  at most {limit:<4} {'' if value <= limit else 'MISSED'}")
    return any(value > limit for _, value, limit in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as vendor:
        os.environ.update(build_switch(Path(vendor)))
        sys.exit(max(report("0"), report("1")))
