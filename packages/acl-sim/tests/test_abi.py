"""Holds our own declarations against the headers that the torch_npu wheel ships."""

import re
import subprocess

import pytest

from acl_sim.toolkit.compiler import NATIVE, find_compiler
from acl_sim.toolkit.installed import find_stack

ABI = (NATIVE / "runtime" / "base" / "abi.h").read_text()


@pytest.fixture(scope="module")
def headers():
    return find_stack().torch_npu / "include" / "third_party" / "acl" / "inc"


def test_constants_and_structures_agree(headers):
    constants = set(re.findall(r"^    (ACL_\w+) =", ABI, re.MULTILINE))
    structures = re.findall(r"^struct (\w+)", ABI, re.MULTILINE)
    assert len(constants) > 60
    # The vendor's are mostly macros, so ours are copied to other names before those are defined.
    source = ['#include "runtime/base/abi.h"']
    source += [f"constexpr long our_{name} = aclsim::{name};" for name in constants]
    source += ['#include "acl/acl.h"', '#include "acl/acl_op_compiler.h"']
    source += [f"static_assert(our_{name} == {name});" for name in constants]
    source += [f"static_assert(sizeof(aclsim::{name}) == sizeof({name}));" for name in structures]
    command = [*find_compiler(), "-std=c++17", "-fsyntax-only", f"-I{NATIVE}", f"-I{headers}"]
    done = subprocess.run(
        [*command, "-x", "c++", "-"], input="\n".join(source), capture_output=True, text=True
    )
    assert done.returncode == 0, "\n".join(re.findall(r"error: .*", done.stderr))


def shape_of(parameters):
    """For each parameter, what the calling convention sees."""

    def kind(parameter):
        handle = r"aclrt(Stream|Event|Context|DrvMemHandle|TaskGrp|Callback|HostFunc)\b|aclmdlRI\b"
        if re.search(rf"\*|\[|{handle}|\bCallback\b", parameter):
            return "pointer"
        return "64 bits" if re.search(r"size_t|int64_t", parameter) else "32 bits"

    return [kind(each) for each in parameters.split(",") if each.strip() not in ("", "void")]


def test_functions_take_what_the_vendor_declares(headers):
    def declarations(files, start):
        text = re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(map(read, files)), flags=re.DOTALL)
        found = re.findall(rf"{start}[^;{{(]*?\b(acl\w+)\s*\(([^;{{]*)\)\s*[;{{]", text)
        return {name: shape_of(listed) for name, listed in found if "..." not in listed}

    def read(path):
        return path.read_text(errors="replace")

    ours = declarations(NATIVE.rglob("*.cpp"), "ACL_API")
    theirs = declarations(headers.glob("acl/*.h"), "ACL_FUNC_VISIBILITY")
    common = ours.keys() & theirs.keys()
    assert len(common) > 90
    assert {name: ours[name] for name in common} == {name: theirs[name] for name in common}
