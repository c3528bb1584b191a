"""Holds our own declarations against the headers that the torch_npu wheel ships."""

import re
import subprocess

import pytest

from acl_sim.toolkit.compiler import NATIVE, find_compiler
from acl_sim.toolkit.installed import find_stack

# Our header, the vendor's, and how many constants ours has at least.
INTERFACES = {
    "acl": ("runtime/base/abi.h", ["acl/acl.h", "acl/acl_op_compiler.h"], 60),
    "hccl": ("runtime/hccl/abi.h", ["third_party/hccl/inc/hccl/hccl.h"], 30),
}


@pytest.fixture(scope="module")
def headers():
    return find_stack().torch_npu / "include" / "third_party" / "acl" / "inc"


@pytest.mark.parametrize("interface", INTERFACES)
def test_constants_and_structures_agree(headers, interface):
    ours, theirs, least = INTERFACES[interface]
    declared = (NATIVE / ours).read_text()
    constants = set(re.findall(r"^    ([A-Z0-9_]+) =", declared, re.MULTILINE))
    structures = re.findall(r"^struct (\w+)", declared, re.MULTILINE)
    assert len(constants) > least
    # The vendor's are mostly macros, so ours are copied to other names before those are defined.
    source = [f'#include "{ours}"']
    source += [f"constexpr long our_{name} = aclsim::{name};" for name in constants]
    source += [f'#include "{header}"' for header in theirs]
    source += [f"static_assert(our_{name} == {name});" for name in constants]
    source += [f"static_assert(sizeof(aclsim::{name}) == sizeof({name}));" for name in structures]
    command = [*find_compiler(), "-std=c++17", "-fsyntax-only", f"-I{NATIVE}", f"-I{headers}"]
    command.append(f"-I{headers.parents[2]}")
    done = subprocess.run(
        [*command, "-x", "c++", "-"], input="\n".join(source), capture_output=True, text=True
    )
    assert done.returncode == 0, "\n".join(re.findall(r"error: .*", done.stderr))


def shape_of(parameters):
    """For each parameter, what the calling convention sees."""

    def kind(parameter):
        handle = r"aclrt(Stream|Event|Context|DrvMemHandle|TaskGrp|Callback|HostFunc)\b|aclmdlRI\b"
        handle += r"|HcclComm\b"
        if re.search(rf"\*|\[|{handle}|\bCallback\b", parameter):
            return "pointer"
        return "64 bits" if re.search(r"size_t|int64_t", parameter) else "32 bits"

    return [kind(each) for each in parameters.split(",") if each.strip() not in ("", "void")]


def test_functions_take_what_the_vendor_declares(headers):
    def declarations(files, start):
        text = re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(map(read, files)), flags=re.DOTALL)
        found = re.findall(rf"{start}[^;{{(]*?\b((?:acl|Hccl)\w+)\s*\(([^;{{]*)\)\s*[;{{]", text)
        return {name: shape_of(listed) for name, listed in found if "..." not in listed}

    def read(path):
        return path.read_text(errors="replace")

    ours = declarations(NATIVE.rglob("*.cpp"), "ACL_API")
    theirs = declarations(headers.glob("acl/*.h"), "ACL_FUNC_VISIBILITY")
    theirs |= declarations(headers.parents[1].glob("hccl/inc/hccl/hccl.h"), "extern H")
    common = ours.keys() & theirs.keys()
    assert len(common) > 120
    assert {name: ours[name] for name in common} == {name: theirs[name] for name in common}
