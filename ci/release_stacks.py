"""Other releases of torch_npu, each over its own torch. They take some gigabytes under .nox."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

import nox

from ci.locks import exclusive
from ci.packages import ROOT
from ci.stack import CPU_INDEX, Stack, user_pythons

HOME = ROOT / ".nox" / "_releases"
# torch_npu imports these, and does not declare them.
UNDECLARED = ("numpy", "pyyaml", "expecttest", "setuptools")


def release_stack(session: nox.Session, release: str) -> Stack:
    torch = _torch(session, ".".join(release.split(".")[:2]))
    python = str(torch / "bin" / "python")
    folder = HOME / f"torch_npu-{release}"
    with exclusive(folder):
        if not (folder / "installed").exists():
            pip = [
                python,
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--upgrade",
                "--target",
                str(folder),
            ]
            session.run_install(*pip, f"torch-npu=={release}", silent=True, external=True)
            (folder / "installed").touch()
    site = next(
        path for path in torch.glob("lib/python3.*/site-packages") if not path.parent.is_symlink()
    )
    return Stack(python, [str(folder), str(site)])


def _torch(session: nox.Session, series: str) -> Path:
    """torch_npu refuses the CUDA build that PyPI has for x86-64."""
    folder = HOME / f"torch-{series}"
    pip = [str(folder / "bin" / "python"), "-m", "pip", "install"]
    with exclusive(folder):
        if (folder / "installed").exists():
            return folder
        session.run_install(user_pythons()[0], "-m", "venv", "--clear", str(folder), external=True)
        from_pip = [*pip, f"torch=={series}.0+cpu"]
        if subprocess.run(from_pip, capture_output=True).returncode:
            if shutil.which("micromamba"):
                shutil.rmtree(folder)
                create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(folder)]
                create += ["--override-channels", "--channel", "conda-forge"]
                session.run_install(
                    *create, "python=3.11", "pip", f"pytorch-cpu={series}", external=True
                )
            else:
                session.run_install(*from_pip, "--extra-index-url", CPU_INDEX, external=True)
        session.run_install(*pip, *UNDECLARED, silent=True, external=True)
        (folder / "installed").touch()
    return folder
