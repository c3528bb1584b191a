"""The Triton extra, from outside. Most checks are in test_triton_kernels.py, which this runs."""

import os
import subprocess
import sys
from pathlib import Path

TWO_STREAMS = """
import torch, triton, triton.language as tl

@triton.jit
def put(pointer, values):
    tl.store(pointer + tl.arange(0, 8), values)

@triton.jit
def {name}(source, target):
    place = target + 0
    put(place, tl.load(source + tl.arange(0, 8)))

shared, first, second = (torch.ones(8, device="npu") for _ in range(3))
torch.npu.synchronize()
{name}[(1,)](shared, first)
with torch.npu.stream(torch.npu.Stream()):
    {name}[(1,)]({second_call})
torch.npu.synchronize()
"""


def test_kernels_on_a_simulated_card(simulator, tmp_path):
    cases = Path(__file__).with_name("test_triton_kernels.py")
    done = simulator.command(
        *("run", "--soc", "Ascend950", "--", sys.executable, "-m", "pytest", "-q", cases),
        *("-p", "no:cacheprovider", "-p", "no:logging", "--tb=short"),
        CI="true",  # torch is stricter there
        TORCHINDUCTOR_CACHE_DIR=str(tmp_path),
        TRITON_CACHE_DIR=str(tmp_path),
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "skipped" not in done.stdout.splitlines()[-1]


def test_the_race_checker_tells_a_kernels_reads_from_its_writes(simulator, tmp_path):
    script = tmp_path / "two_streams.py"
    script.write_text(
        TWO_STREAMS.format(name="both_read", second_call="shared, second")
        + TWO_STREAMS.format(name="one_writes", second_call="first, second")
    )
    done = simulator.command("run", "--check", "--", sys.executable, script)
    assert done.returncode == 66, done.stderr[-3000:]
    assert "one_writes at " in done.stderr
    assert "both_read" not in done.stderr


def test_triton_is_left_alone_outside_the_simulator():
    code = "import sys, triton; print(triton.compile.__module__, 'acl_sim' in sys.modules)"
    variables = {name: text for name, text in os.environ.items() if not name.startswith("ACL_SIM")}
    variables["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)
    assert printed.split() == ["triton.compiler.compiler", "False"]


def test_triton_may_be_imported_before_torch(simulator):
    done = simulator.python(
        "import triton; print(triton.runtime.driver.active.get_current_target())"
    )
    assert "Ascend910B3" in done.stdout, done.stderr[-3000:]
