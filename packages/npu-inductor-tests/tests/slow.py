"""The search, the vendor's compiler and timing, through the command. They take minutes.

Run as a script, it installs the compiler extra and runs these tests.
"""

import subprocess
import sys
from importlib.util import find_spec

import pytest


def test_the_search_finds_a_result_that_aliases_its_input(suite, on_stack, tmp_path):
    search = ["--level", "full", "--budget", "150", "-k", "test_search"]
    (case,) = suite("--device", "sim", "--strict", *search).cases
    cause = (
        "wrong sharing of storage from the reinplacing pass, "
        "with a write that is copied back into its input and returned"
    )
    assert cause in [finding[0] for finding in case["facts"]["findings"]]
    (script,) = [name for name in case["artefacts"] if cause in (tmp_path / name).read_text()]
    simulated = [sys.executable, "-m", "acl_sim", "run", "--soc", "Ascend950PR_9579", "--"]
    done = on_stack([*simulated, sys.executable, tmp_path / script])
    assert "AssertionError: storage is shared" in done.stderr


def test_kernels_go_through_the_vendors_compiler(suite):
    done = suite("--device", "sim", "--real-compiler", "--level", "quick", "-k", "gather-plain")
    assert [case["verdict"] for case in done.cases] == ["pass"]
    assert "Kernels through the vendor's compiler" in done.stdout


def test_bench_reports_times_and_their_ratio(suite):
    done = suite("--device", "cpu", "--bench", "-k", "4x33")
    (case,) = done.cases
    facts = case["facts"]
    assert facts["bytes"] == 2 * 128 * (8 + 4 + 4)
    assert f"{facts['eager_us'] / facts['compiled_us']:.2f}" in done.stdout
    assert "GB/s" in done.stdout


if __name__ == "__main__":
    if not find_spec("ascendnpuir"):
        extra = "acl-sim[compiler]==0.1.0+mono"
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", extra], check=True)
    sys.exit(pytest.main(["-q", __file__, *sys.argv[1:]]))
