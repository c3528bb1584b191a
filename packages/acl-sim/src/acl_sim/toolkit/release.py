"""What makes the toolkit one release of CANN: its install file, and the functions that it lacks."""

from __future__ import annotations

import platform
from pathlib import Path

from acl_sim.cann import absent_functions
from acl_sim.toolkit.libraries import RUNTIME


def make_release(home: Path, version: str) -> None:
    machine = platform.machine()
    install_file = home / f"{machine}-linux" / "ascend_toolkit_install.info"
    install_file.parent.mkdir()
    install_file.write_text(
        f"package_name=Ascend-cann-toolkit\nversion={version}\narch={machine}\nos=linux\n"
    )
    for name in absent_functions(version):
        _hide(home / "lib64" / RUNTIME, name)


def _hide(library: Path, function: str) -> None:
    """Under another name `dlsym` cannot find it, and the runtime need be compiled only once."""
    name = function.encode() + b"\0"
    library.write_bytes(library.read_bytes().replace(name, b"_" + name[1:]))
