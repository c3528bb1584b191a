"""The nodes here are folders laid out like an installation: no real one has been examined."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest

from accel_testkit.node.devices import HARDWARE_SIGNS
from accel_testkit.node.doctor import examine, inventory

CANN = "usr/local/Ascend/cann"
DRIVER = "usr/local/Ascend/driver/lib64/driver/libascend_hal.so"
NPU_SMI = """#!/bin/sh
echo "  NPU ID    Chip ID    Chip Logic ID    Chip Name"
echo "  0         0          0                Ascend 910B3"
echo "  0         1          -                Mcu"
echo "  1         0          1                Ascend 910B3"
"""


class Node:
    def __init__(self, root):
        self.root = root

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def install(self, name, version):
        self.write(f"site/{name}-0.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")

    def install_cann(self, version):
        self.write(f"{CANN}/aarch64-linux/ascend_toolkit_install.info", f"version={version}\n")

    def findings(self, device="npu"):
        found = examine(device, root=self.root).findings
        return [f"{each.severity}: {each.what}; {each.mend}" for each in found]


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A sound Ascend node."""
    node = Node(tmp_path)
    node.install("torch", "2.9.0+cpu")
    node.install("torch_npu", "2.9.0")
    node.install_cann("8.5.0")
    node.write("site/torch/__init__.py", "raise OSError('libhccl.so is missing')")
    node.write("site/torch/version.py", "cuda: Optional[str] = None\n")
    node.write("usr/local/Ascend/driver/version.info", "Version=25.3.rc1\n")
    node.write("usr/local/Ascend/firmware/version.info", "Version=7.8.0.2\n")
    node.write("bin/npu-smi", NPU_SMI).chmod(0o755)
    for name in ("davinci0", "davinci_manager", "devmm_svm", "hisi_hdc"):
        node.write(f"dev/{name}")
    for name in ("lib64/libascendcl.so", "lib64/libopapi.so", "set_env.sh"):
        node.write(f"{CANN}/{name}")
    node.write(DRIVER)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    monkeypatch.setenv("ASCEND_HOME_PATH", f"{tmp_path}/{CANN}")
    monkeypatch.setenv("ASCEND_OPP_PATH", f"{tmp_path}/{CANN}/opp")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/{CANN}/lib64")
    monkeypatch.delenv("ROCM_PATH", raising=False)
    return node


def test_a_sound_node_is_described_and_has_no_findings(node):
    diagnosis = examine("npu", root=node.root)
    expected = {"driver": "25.3.rc1", "firmware": "7.8.0.2", "cann": "8.5.0", "torch_npu": "2.9.0"}
    assert expected.items() <= diagnosis.versions.items()
    assert (diagnosis.chip, diagnosis.findings) == ("2 x Ascend 910B3", [])


@pytest.mark.parametrize(
    ("damage", "what", "fix"),
    [
        (
            lambda node: node.write("site/torch/version.py", "cuda: Optional[str] = '12.8'\n"),
            "problem: torch is a CUDA build",
            "torch==2.9.0 --index-url",
        ),
        (
            lambda node: node.install("torch", "2.8.0"),
            "problem: torch_npu 2.9.0 is built for torch 2.9.0, but torch is 2.8.0",
            "torch==2.9.0",
        ),
        (
            lambda node: node.install_cann("8.3.RC1"),
            "problem: torch_npu 2.9.0 is published for CANN 8.5.0, but CANN is 8.3.RC1",
            "install CANN 8.5.0, or torch-npu 2.8.0",
        ),
        (
            lambda node: node.install("torch_npu", "2.9.0.post99"),
            "note: torch_npu 2.9.0.post99 is not in the published table",
            "look the pair up",
        ),
        (
            lambda node: os.environ.pop("ASCEND_HOME_PATH"),
            "problem: CANN's environment is not sourced",
            f"{CANN}/set_env.sh",
        ),
        (
            lambda node: (node.root / "dev/davinci0").unlink(),
            "problem: there is no /dev/davinciN",
            "load the Ascend driver",
        ),
        (
            lambda node: (node.root / "dev/davinci_manager").unlink(),
            "problem: there is no /dev/davinci_manager",
            "--device /dev/davinci_manager",
        ),
        (lambda node: (node.root / DRIVER).unlink(), "problem: the driver's", "mount"),
        (lambda node: (node.root / CANN / "lib64/libopapi.so").unlink(), "problem", "ops package"),
        (lambda node: node.install_cann("9.0.0"), "note: torch_npu 2.9.0 is published", "8.5.0"),
    ],
)
def test_each_mismatch_is_flagged_with_its_fix(node, damage, what, fix):
    damage(node)
    (finding,) = node.findings()
    assert finding.startswith(what)
    assert fix in finding


def test_a_rocm_node_is_described(node):
    assert len(node.findings("rocm")) == 2
    node.write("opt/rocm/.info/version", "7.1.0\n")
    node.write("dev/kfd")
    for index, target in enumerate([0, 90010, 90402]):
        name = f"sys/class/kfd/kfd/topology/nodes/{index}/properties"
        node.write(name, f"gfx_target_version {target}\n")
    diagnosis = examine("rocm", root=node.root)
    assert (diagnosis.versions["rocm"], diagnosis.findings) == ("7.1.0", [])
    assert diagnosis.chip == "1 x gfx90a, 1 x gfx942"


def test_a_stuck_tool_does_not_stop_the_doctor(node, monkeypatch):
    node.write("bin/npu-smi", "#!/bin/sh\nexec sleep 600\n")
    monkeypatch.setattr(inventory, "TOOL_SECONDS", 0.2)
    assert examine("npu", root=node.root).chip == ""


def test_the_command_works_when_torch_cannot_be_imported(node):
    signs = HARDWARE_SIGNS["npu"].variables
    environment = {name: value for name, value in os.environ.items() if name not in signs}
    process = subprocess.run(
        [sys.executable, "-m", "accel_testkit", "doctor", "--json"],
        env=environment | {"PYTHONPATH": str(node.root / "site")},
        capture_output=True,
    )
    diagnosis = json.loads(process.stdout)
    assert (process.returncode, diagnosis["versions"]["torch"]) == (1, "2.9.0+cpu")
    assert "fails: OSError: libhccl.so is missing" in diagnosis["findings"][-1]["what"]


def test_reports_hold_only_the_listed_variables(toy):
    toy.write("def test_fails(): assert 0")
    assert toy.run(TASK_QUEUE_ENABLE="2", ASCEND_TOKEN="private-value") == 1
    assert toy.results["environment"]["doctor"]["variables"]["TASK_QUEUE_ENABLE"] == "2"
    assert "TASK_QUEUE_ENABLE" in (toy.out / "report.html").read_text()
    assert not any("private-value" in file.read_text() for file in toy.out.iterdir())


@pytest.mark.parametrize(("cann", "release"), [("8.5.1", "2.8.0.post2"), ("8.3.RC2", "2.7.1")])
def test_the_vendors_stock_images_are_accepted(node, cann, release):
    node.install_cann(cann)
    node.install("torch_npu", release)
    node.install("torch", release.partition(".post")[0])
    assert node.findings() == []


def test_a_suspect_is_named_as_npu_smi_knows_it(node, monkeypatch, save_results, testkit):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1")
    environment = {"node": "n1", "doctor": asdict(examine("npu", root=node.root))}
    save_results("runs/1", {"a": "fail"}, environment)
    save_results("runs/2", {"a": "pass"}, {"node": "n2"})
    output = testkit("merge", node.root / "runs", "--out", node.root / "merged")[1]
    assert "SUSPECT: n1 card 0 (NPU 1 chip 0)" in output
