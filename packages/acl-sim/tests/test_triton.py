"""The Triton extra, from outside. Most checks are in test_triton_kernels.py, which this runs."""

import os
import subprocess
import sys
from pathlib import Path

from acl_sim.cli import main

TWO_STREAMS = """
import torch, triton, triton.language as tl

@triton.jit
def {name}(source, target, rows, address):
    places = tl.load(rows + tl.arange(0, 3))[:, None] * 4 + tl.arange(0, 4)[None, :]
    tl.store(target + places, tl.load(source + places))
    tl.store(tl.load(address).to(tl.pointer_type(tl.float32)), 1.0)

shared, first, second = (torch.ones(8, 4, device="npu") for _ in range(3))
rows = torch.tensor([[0, 2, 4], [1, 5, 6], [1, 4, 6]]).npu()
flags = torch.zeros(2).npu()
addresses = torch.tensor([flag.data_ptr() for flag in flags]).npu()
torch.npu.synchronize()
{name}[(1,)](shared, first, rows[0], addresses[0])
with torch.npu.stream(torch.npu.Stream()):
    {name}[(1,)]({second_call})
torch.npu.synchronize()
"""


def test_kernels_on_a_simulated_card(simulator, tmp_path):
    cases = Path(__file__).with_name("test_triton_kernels.py")
    done = simulator.command(
        *("run", "--no-check", "--soc", "Ascend950", "--"),
        *(sys.executable, "-m", "pytest", "-q", cases),
        *("-p", "no:cacheprovider", "-p", "no:logging", "--tb=short"),
        CI="true",  # torch is stricter there
        TORCHINDUCTOR_CACHE_DIR=str(tmp_path),
        TRITON_CACHE_DIR=str(tmp_path),
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "skipped" not in done.stdout.splitlines()[-1]


def test_the_race_checker_sees_exactly_what_a_kernel_reads_and_writes(simulator, tmp_path):
    second_calls = {
        "both_read": "shared, second, rows[0], addresses[1]",
        "other_rows": "shared, first, rows[1], addresses[1]",
        "one_writes": "first, second, rows[0], addresses[1]",
        "one_shared_row": "shared, first, rows[2], addresses[1]",
        "same_address": "shared, second, rows[0], addresses[0]",
    }
    script = tmp_path / "two_streams.py"
    parts = [TWO_STREAMS.format(name=name, second_call=call) for name, call in second_calls.items()]
    script.write_text("".join(parts))
    done = simulator.command("run", "--check", "--", sys.executable, script)
    assert done.returncode == 66, done.stderr[-3000:]
    racing = {name for name in second_calls if name in done.stderr}
    assert racing == {"one_writes", "one_shared_row", "same_address"}, done.stderr[-3000:]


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


def test_the_real_compiler_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ascendnpuir", None)
    assert main(["run", "--real-compiler", "--", "true"]) == 2
    assert "acl-sim[compiler]" in capsys.readouterr().err
