"""Where the node's own files are, and running the driver's tools."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from accel_testkit.node.processes import describe_exit

ROOT_VARIABLE = "ACCEL_NODE_ROOT"
ASCEND_PREFIX = "usr/local/Ascend"


class ToolFailed(Exception):
    """A tool is there, and gave no answer."""


def node_root() -> Path:
    """`/`, unless the node is simulated or its files are mounted elsewhere."""
    return Path(os.environ.get(ROOT_VARIABLE) or "/").absolute()


def ascend_folder(root: Path, part: str) -> Path:
    """That of the driver or the firmware."""
    prefix = setting_in(root / "etc/ascend_install.info", f"{part}_install_path_param")
    return root / (prefix.lstrip("/") or ASCEND_PREFIX) / part


def ascend_device_files(root: Path) -> list[Path]:
    return sorted(root.glob("dev/davinci[0-9]*"))


def openable(files: Sequence[Path]) -> list[Path]:
    """A scheduler may keep a job from the cards that are not its own."""
    return [file for file in files if os.access(file, os.R_OK | os.W_OK)]


def text_of(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def setting_in(file: Path, key: str) -> str:
    found = re.search(rf"^{key}=(.*)", text_of(file), re.MULTILINE | re.IGNORECASE)
    return found[1].strip() if found else ""


def output_of(command: Sequence[str], seconds: float) -> str:
    shown = " ".join([os.path.basename(command[0]), *command[1:]])
    try:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise ToolFailed(f"`{shown}` cannot start: {error.strerror}") from None
    try:
        output = process.communicate(timeout=seconds)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait: a tool that is stuck in a sick driver may never end
        raise ToolFailed(f"`{shown}` did not finish within {seconds:g} s") from None
    if process.returncode:
        raise ToolFailed(f"`{shown}` {describe_exit(process.returncode)}: {gist_of(output)}")
    return output


def gist_of(output: str) -> str:
    return " ".join(output.split())[:200] or "it printed nothing"
