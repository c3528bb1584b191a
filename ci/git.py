"""Asking git."""

import os
import subprocess
from pathlib import Path


class GitError(Exception):
    pass


def git(root: Path, *arguments: str) -> str:
    try:
        process = subprocess.run(["git", "-C", root, *arguments], capture_output=True)
    except FileNotFoundError:
        raise GitError("git is not installed") from None
    if process.returncode:
        raise GitError(os.fsdecode(process.stderr).strip() or f"git {arguments[0]} found nothing")
    return os.fsdecode(process.stdout).removesuffix("\n")
