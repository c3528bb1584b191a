"""What can be learnt from the file that `--hook` names, without running it."""

from __future__ import annotations

import re
import struct
import sys
from pathlib import Path

from acl_hook_tests.errors import BadInput, ToolFailed
from acl_hook_tests.interposition.toolchain import dynamic_symbols

# Some slicers hook the rt layer, which lies below ACL.
_CANN_NAME = r"(?:acl(?:rt|mdl|nn|op|prof|sys|tdt|blas|dvpp|dump|grph)?|rts?)[A-Z]\w*"
_SHARED_OBJECT = 3
_MACHINES = {3: "x86", 21: "ppc64", 40: "arm", 62: "x86-64", 183: "aarch64", 243: "riscv"}


def check_library(path: Path) -> None:
    """The loader would only warn, and carry on with no hook."""
    if not path.is_file():
        raise BadInput(f"--hook needs a shared library, and {path} is not a file")
    try:
        kind, target = _identify(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if target != (own := _identify(Path(sys.executable))[1]):
        raise BadInput(f"{path} is built for {target}, and this machine is {own}")
    if kind != _SHARED_OBJECT:
        raise BadInput(f"{path} is not a shared library: link it with -shared -fPIC")
    try:
        imported = dynamic_symbols(path, defined=False)
    except ToolFailed as error:
        raise BadInput(f"{path} is a damaged library: {error}") from None
    if "__libc_start_main" in imported:
        raise BadInput(f"{path} is a program, not a shared library: link it with -shared -fPIC")


def hooked_names(path: Path) -> set[str]:
    exported = dynamic_symbols(path, defined=True)
    return {name for name in exported if re.fullmatch(_CANN_NAME, name, re.ASCII)}


def mangled_names(path: Path) -> set[str]:
    """Those that C++ exports for want of `extern "C"`, and that so replace nothing."""
    found = set()
    for symbol in dynamic_symbols(path, defined=True):
        if match := re.match(rf"_Z([0-9]+)({_CANN_NAME})", symbol):
            found.add(match[2][: int(match[1])])
    return found


def _identify(path: Path) -> tuple[int, str]:
    with path.open("rb") as file:
        header = file.read(20)
    if len(header) < 20 or not header.startswith(b"\x7fELF"):
        raise BadInput(f"{path} is not a shared library: it is no ELF file")
    kind, machine = struct.unpack_from("<HH" if header[5] == 1 else ">HH", header, 16)
    return kind, f"{32 * header[4]}-bit {_MACHINES.get(machine, f'machine {machine}')}"
