"""What becomes of findings: JSON, suppression, and no cap."""

import json
import os
import subprocess
import sys

import pytest

from acl_sim import SimulatorError
from acl_sim.check.suppressions import read_suppressions
from acl_sim.launch import FINDINGS_STATUS

# Each line of the generated program reads pinned memory under a download, with no torch.
RACES = """if True:
    import ctypes
    runtime, size = ctypes.CDLL("libascendcl.so"), ctypes.c_size_t(4)
    block, pinned = ctypes.c_void_p(), ctypes.c_void_p()
    runtime.aclrtSetDevice(0)
    runtime.aclrtMalloc(ctypes.byref(block), size, 0)
    runtime.aclrtMallocHost(ctypes.byref(pinned), size)
    download = lambda: runtime.aclrtMemcpyAsync(pinned, size, block, size, 2, None)
    line = "download(); ctypes.string_at(pinned, 4); runtime.aclrtSynchronizeDevice()\\n"
    exec(compile(line * 150, 'my "races".py', "exec"))
"""


def test_every_finding_reaches_the_json_file(simulator, tmp_path):
    done = simulator.python(RACES, "--json", tmp_path / "found.json", TMPDIR="/nowhere")
    assert done.returncode == FINDINGS_STATUS
    findings = json.loads((tmp_path / "found.json").read_text())["findings"]
    assert len(findings) == 150
    copy, host = findings[-1]["parties"]
    assert (copy["call"], copy["action"], host["place"]) == (
        "aclrtMemcpyAsync",
        "write",
        "the host",
    )
    assert 'my "races".py:150' in host["frames"]
    assert findings[-1]["advice"].startswith("synchronise stream 1")


def test_no_check_reports_nothing(simulator):
    done = simulator.python(RACES, "--no-check")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can change its user")
def test_findings_outlive_a_change_of_user(simulator, tmp_path):
    program = RACES.replace("    exec(", "    import os; os.setuid(1000); exec(")
    done = simulator.python(program, "--json", tmp_path / "found.json")
    assert done.returncode == FINDINGS_STATUS
    assert len(json.loads((tmp_path / "found.json").read_text())["findings"]) == 150


@pytest.mark.parametrize(("own_status", "status"), [(0, FINDINGS_STATUS), (7, 7)])
def test_a_process_with_no_launcher_reports_for_itself(simulator, own_status, status):
    hidden = "import os; shown = os.dup(2); os.dup2(os.open(os.devnull, os.O_WRONLY), 2)\n"
    program = f"{hidden}{RACES}\nos.dup2(shown, 2); raise SystemExit({own_status})"
    variables = json.loads(simulator.command("env", "--format", "json").stdout)
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == status
    assert done.stderr.count("acl-sim: race") == 150


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_suppressions_open_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "known.txt").write_bytes("race: 模型.py # why\r\n".encode(encoding))
    assert [each.pattern for each in read_suppressions(tmp_path / "known.txt")] == ["模型.py"]


@pytest.mark.parametrize(
    ("entry", "status"),
    [('race: my "races".py', 0), ('Race : *".py:1', FINDINGS_STATUS), ("*: aclrtMemcpy*", 0)],
)
def test_suppressions_silence_what_they_name(simulator, tmp_path, entry, status):
    path = tmp_path / "known.txt"
    path.write_text(f"\ufeff# ours\r\n{entry}  # harmless\r\ndeadlock: * # gone\r\n")
    done = simulator.python(RACES, "--check", "--suppress", path)
    assert done.returncode == status
    assert done.stderr.count("stale suppression") == 1
    assert "line 3: `deadlock: *` matched no finding" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"race: a.py", "line 1: write `race: FILE"),
        (b"\nraces: a.py # why", "line 2: 'races' is not a kind"),
        (b"#" * 2**23, "longer than the limit"),
    ],
    ids=["no reason", "kind", "size"],
)
def test_a_bad_file_of_suppressions_names_the_cause(tmp_path, content, cause):
    (tmp_path / "known.txt").write_bytes(content)
    with pytest.raises(SimulatorError, match=cause):
        read_suppressions(tmp_path / "known.txt")
