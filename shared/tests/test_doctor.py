"""The nodes here are folders laid out like an installation: no real one has been examined."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest

from accel_testkit.node.devices import HARDWARE_SIGNS
from accel_testkit.node.doctor import examine, inventory, npu_smi
from accel_testkit.results import CardAddress

CANN = "usr/local/Ascend/cann"
DRIVER = "usr/local/Ascend/driver/lib64/driver/libascend_hal.so"
KERNELS = f"{CANN}/opp/built-in/op_impl/ai_core/tbe/kernel"
MAPPING = """
  NPU ID    Chip ID    Chip Logic ID    Chip Name
  0         0          0                Ascend 910B3
  0         1          -                Mcu
  1         0          1                Ascend 910B3
"""
TABLE = """
| npu-smi 25.3.rc1      Version: 25.3.rc1            |
| NPU   Name  | Health        | Power(W)    Temp(C)  |
| Chip        | Bus-Id        | AICore(%)            |
| 0     910B3 | OK            | 97.0        41       |
| 0           | 0000:C1:00.0  | 0                    |
| 1     910B3 | OK            | 96.0        40       |
| 0           | 0000:C2:00.0  | 0                    |
| NPU   Chip  | Process id    | Process name         |
| 1     0     | 4711          | python               |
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

    def answer(self, mapping=MAPPING, table=TABLE):
        script = f'#!/bin/sh\nif [ "$2" ]; then echo "{mapping}"; else echo "{table}"; fi\n'
        self.write("bin/npu-smi", script).chmod(0o755)

    def put_first_on_library_path(self, name):
        os.environ["LD_LIBRARY_PATH"] = f"{self.write(name).parent}:{os.environ['LD_LIBRARY_PATH']}"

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
    node.answer()
    for name in ("davinci0", "davinci1", "davinci_manager", "devmm_svm", "hisi_hdc"):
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
    monkeypatch.setenv("CXX", "true")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1")
    monkeypatch.delenv("ROCM_PATH", raising=False)
    node.write(f"{CANN}/opp/version.info")
    return node


def test_a_sound_node_is_described_and_has_no_findings(node):
    diagnosis = examine("npu", root=node.root)
    expected = {"driver": "25.3.rc1", "firmware": "7.8.0.2", "cann": "8.5.0", "torch_npu": "2.9.0"}
    assert expected.items() <= diagnosis.versions.items()
    assert (diagnosis.chip, diagnosis.findings) == ("2 x Ascend 910B3", [])
    # Both, although only one is visible.
    assert diagnosis.cards == [
        CardAddress(0, 0, 0, "", "0000:c1:00.0"),
        CardAddress(1, 1, 0, "", "0000:c2:00.0"),
    ]


@pytest.mark.parametrize(
    ("mapping", "chips"),
    [
        (
            "NPU ID  Chip ID  Chip Logic ID  Chip Phy-ID  Chip Name\n-1 0 - - Mcu\n"
            "3 1 10 7 Ascend910\n3 0 9 6 Ascend910\n3 2 - - Mcu",
            [(3, 0, "Ascend910"), (3, 1, "Ascend910")],
        ),
        (
            "NPU ID Slot ID Chip ID Chip Phy-ID Chip Name\n"
            "0 7 0 2 Ascend950DT\n2 3 0 4 Ascend950DT",
            [(0, 0, "Ascend950DT"), (2, 0, "Ascend950DT")],
        ),
    ],
)
def test_columns_are_found_by_name(mapping, chips):
    assert npu_smi.chips_in(mapping) == chips


def test_the_health_of_a_950_is_read():
    table = """
    | NPU ID | Name        | Health | Power(W) |
    |        |             | Bus-Id | NPU Util |
    | 1      | Ascend950PR | Alarm  | 279.1    |
    |        |             | NA     | 100      |
    """
    assert npu_smi.states_in(table) == {(1, 0): ("Alarm", "")}


@pytest.mark.parametrize("release", ["2.14.0", "2.12.0.post3", "2.10.0.post7", "2.9.0.post9"])
def test_the_newest_releases_need_a_newer_cann(node, release):
    node.install("torch_npu", release)
    node.install("torch", release.partition(".post")[0])
    (finding,) = node.findings()
    assert finding.startswith(f"problem: torch_npu {release} is published for CANN 9.1.0")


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
            lambda node: [(node.root / f"dev/davinci{n}").unlink() for n in (0, 1)],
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
        (
            lambda node: node.write("dev/davinci2"),
            "problem: the driver lists 2 chips for 3",
            "reset",
        ),
        (
            lambda node: node.answer(table=TABLE.replace("OK            | 96", "Alarm | 96")),
            "problem: card 1 (NPU 1 chip 0): its health is Alarm",
            "-t health -i 1",
        ),
        (
            lambda node: node.answer(table=TABLE.partition("| 1  ")[0]),
            "problem: card 1 (NPU 1 chip 0): its health is not shown",
            "reset",
        ),
        (
            lambda node: node.answer(mapping="dcmi module initialize failed. ret is -8005"),
            "problem: `npu-smi info -m` lists no chip: dcmi module initialize failed. ret is -8005",
            "another container",
        ),
        (
            lambda node: node.write("bin/npu-smi", "#!/bin/sh\necho sick >&2; exit 187"),
            "problem: `npu-smi info -m` exited with status 187: sick",
            "another container",
        ),
        (
            lambda node: (node.root / "bin/npu-smi").unlink(),
            "problem: there is no npu-smi",
            "mount",
        ),
        (
            lambda node: node.answer(table=TABLE.replace("25.3", "24.1")),
            "problem: npu-smi is 24.1.rc1, but the driver is 25.3.rc1",
            "the host's npu-smi",
        ),
        (
            lambda node: node.answer(mapping=MAPPING.replace("910B3", "910B4", 1)),
            "problem: the chips are not alike",
            "one model",
        ),
        (
            lambda node: node.write(f"{KERNELS}/ascend910_93/a.o"),
            "problem: CANN's ops package is for ascend910_93, but the chip is Ascend 910B3",
            "for ascend910b",
        ),
        (
            lambda node: node.write(
                f"{CANN}/aarch64-linux/ascend_ops_install.info", "version=9.0.0"
            ),
            "problem: CANN is 8.5.0, but its ops package is 9.0.0",
            "this CANN's",
        ),
        (
            lambda node: node.answer(mapping=MAPPING.replace("Ascend 910B3", "Ascend950PR")),
            "problem: CANN 8.5.0 is older than the Ascend950PR",
            "9.0 or later",
        ),
        (
            lambda node: node.put_first_on_library_path("old/lib64/libascendcl.so"),
            "problem: the environment has",
            "a fresh shell",
        ),
        (
            lambda node: node.put_first_on_library_path(f"{CANN}/devlib/libascend_hal.so"),
            "problem",
            "devlib off LD_LIBRARY_PATH",
        ),
        (lambda node: os.environ.update(CXX="false"), "problem: `false --version` exited", "CXX"),
        *[
            (
                lambda node, value=value: os.environ.update(ASCEND_RT_VISIBLE_DEVICES=value),
                "problem: ASCEND_RT_VISIBLE_DEVICES",
                "rising order",
            )
            for value in ("2", "1,0", "0,0", "", "0 1")
        ],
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
        node.write(name, f"gfx_target_version {target}\nlocation_id {index << 8}\nunique_id 255\n")
    diagnosis = examine("rocm", root=node.root)
    assert diagnosis.versions["rocm"] == "7.1.0"
    assert [each.severity for each in diagnosis.findings] == ["note"]  # torch is for the CPU
    assert diagnosis.cards[1] == CardAddress(1, 1, 0, "00000000000000ff", "0000:02:00.0")
    assert diagnosis.chip == "1 x gfx90a, 1 x gfx942"


def test_a_stuck_tool_does_not_stop_the_doctor(node, monkeypatch):
    node.write("bin/npu-smi", "#!/bin/sh\nexec sleep 600\n")
    monkeypatch.setattr(inventory, "TOOL_SECONDS", 0.2)
    assert "`npu-smi info -m` did not finish within 0.2 s" in node.findings()[0]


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


def test_a_suspect_is_named_as_npu_smi_knows_it(node, save_results, testkit):
    node.answer(mapping=MAPPING.replace("\n  0 ", "\n  4 "))
    environment = {"node": "n1", "doctor": asdict(examine("npu", root=node.root))}
    save_results("runs/1", {"a": "fail"}, environment)
    save_results("runs/2", {"a": "pass"}, {"node": "n2"})
    output = testkit("merge", node.root / "runs", "--out", node.root / "merged")[1]
    assert "n1 card 0 (NPU 4 chip 0)" in output
