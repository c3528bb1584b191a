"""The simulated node's npu-smi and DCMI."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from acl_sim import SimulatorError, activate
from acl_sim.toolkit.compiler import NATIVE, find_compiler

# As dcmi_interface_api.h of github.com/hicann/driver has them.
SIZES = {
    "dcmi_chip_info": 100,
    "dcmi_chip_info_v2": 132,
    "dcmi_die_id": 20,
    "dcmi_pcie_info_all": 64,
    "dcmi_ecc_info": 28,
    "dcmi_proc_mem_info": 16,
    "dcmi_hccs_statues": 12,
    "dcmi_hccs_lane_info": 132,
    "dcmi_hccs_statistic_info": 512,
}
# The copy in that repository includes others, whose folders must be in CPATH.
HEADER = Path(os.environ.get("DCMI_HEADER", "/usr/local/dcmi/dcmi_interface_api.h"))
DECLARED = (NATIVE / "dcmi/abi.h").read_text()
STRUCTURES = dict(re.findall(r"^struct (\w+) \{(.*?)\}", DECLARED, re.MULTILINE | re.DOTALL))


def output(command, settings, **variables):
    environment = activate({**os.environ, **variables}, settings)
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def assert_compiles(lines):
    command = [*find_compiler(), "-std=c++17", "-fsyntax-only", f"-I{NATIVE}", "-x", "c++", "-"]
    source = "\n".join(["#include <cstddef>", '#include "dcmi/abi.h"', *lines])
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_structures_have_the_published_sizes():
    assert STRUCTURES.keys() == SIZES.keys()
    assert_compiles(
        f"static_assert(sizeof(aclsim::{name}) == {size});" for name, size in SIZES.items()
    )


@pytest.mark.skipif(not HEADER.exists(), reason="DCMI_HEADER names no dcmi_interface_api.h")
def test_every_field_constant_and_function_agrees_with_the_vendors_header():
    constants = re.findall(r"^    ([A-Z0-9_]+) =", DECLARED, re.MULTILINE)
    lines = [f"constexpr long our_{name} = aclsim::{name};" for name in constants]
    lines += [
        f'#include "{HEADER}"',
        *(f"static_assert(our_{name} == {name});" for name in constants),
    ]
    for name, body in STRUCTURES.items():
        lines.append(f"static_assert(sizeof(struct {name}) == {SIZES[name]});")
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            ours, theirs = f"offsetof(aclsim::{name}, {field})", f"offsetof({name}, {field})"
            lines.append(f"static_assert({ours} == {theirs});")
    library = Path(
        activate({})["ACCEL_NODE_ROOT"], "usr/local/Ascend/driver/lib64/driver/libdcmi.so"
    )
    functions = set(re.findall(r"\bdcmi\w+$", output(["nm", "-D", library], {}), re.MULTILINE))
    assert len(functions) > 30
    assert_compiles([*lines, *(f"auto *has_{name} = {name};" for name in functions)])


@pytest.mark.parametrize(
    ("soc", "header", "last_chip"),
    [
        ("910B", "NPU ID Chip ID Chip Logic ID Chip Name", "5 0 1 Ascend 910B3"),
        ("310P", "NPU ID Chip ID Chip Logic ID Chip Name", "6 0 1 Ascend 310P3"),
        ("910_93", "NPU ID Chip ID Chip Logic ID Chip Phy-ID Chip Name", "2 1 1 5 Ascend910"),
        ("950", "NPU ID Slot ID Chip ID Chip Phy-ID Chip Name", "5 5 0 5 Ascend950PR"),
    ],
)
def test_npu_smi_maps_a_containers_chips_in_their_own_layout(soc, header, last_chip):
    text = output(["npu-smi", "info", "-m"], {"soc": soc, "cards": "8", "given_cards": "5,2"})
    rows = [" ".join(line.split()) for line in text.splitlines() if "Mcu" not in line]
    assert (rows[0], rows[2:]) == (header, [last_chip])


def test_the_runtime_counts_only_the_given_cards():
    code = "import ctypes as c; n = c.c_int(); acl = c.CDLL('libascendcl.so'); acl.aclInit(None); "
    code += "acl.aclrtGetDeviceCount(c.byref(n)); print(n.value)"
    assert output([sys.executable, "-c", code], {"cards": "8", "given_cards": "2,4"}) == "2\n"


@pytest.mark.parametrize(("soc", "statuses"), [("910B", "0 -8255\n"), ("950", "-8255 0\n")])
def test_a_chip_answers_one_generation_of_dcmi(soc, statuses):
    code = "import ctypes, os; folder = '/usr/local/Ascend/driver/lib64/driver'; "
    code += "dcmi = ctypes.CDLL(os.environ['ACCEL_NODE_ROOT'] + folder + '/libdcmi.so'); "
    code += "print(dcmi.dcmi_init(), dcmi.dcmiv2_init())"
    assert output([sys.executable, "-c", code], {"soc": soc}) == statuses


@pytest.mark.parametrize(("cards", "cause"), [("8", "no card 8"), ("1,1", "twice"), ("a", "'a'")])
def test_bad_given_cards_name_the_cause(cards, cause):
    with pytest.raises(SimulatorError, match=f"--given-cards: .*{cause}"):
        activate({}, {"cards": "8", "given_cards": cards})
