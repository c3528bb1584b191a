"""Runs the suite against a sample of the planted faults, or against those named."""

import os
import sys
from pathlib import Path

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import faults
import operator_faults

from accel_testkit.mutants import Mutant, run_mutants

SUITE = [sys.executable, "-m", "sparse_mla_specs", "--device", "cpu"]
SAMPLE = [
    "KeysPassThroughFloat16",
    "UngatheredRowsRead",
    "ScaleOffsetsIn32Bits",
    "PositionTermFromTheChunk",
    "ScalesReadFromTheRow",
]


def mutant(name):
    if fault := operator_faults.FAULTS.get(name):
        file, chosen = "operator_faults.py", ["--operator", fault.operator, "--chip", fault.chip]
        chosen += ["--case", f"test_operators.py::test_operator[{fault.operator}-{fault.case}]"]
    else:
        file, test = "faults.py", faults.STANDARD_TESTS.get(name)
        chosen = ["-k", test] if test else ["--level", "quick"]
    control = [*SUITE, *chosen]
    kernel = f"{Path(__file__).with_name(file)}:{name}"
    return Mutant(name, [*control, "--op", kernel], control=control)


def main(names):
    return run_mutants("Faults planted in the CPU kernels", list(map(mutant, names)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SAMPLE))
