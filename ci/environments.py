"""Small virtual environments on top of the stack, and the wheels that go into them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import nox

from ci.locks import exclusive
from ci.packages import ROOT, Package, with_siblings
from ci.stack import find_stack

HOME = ROOT / ".nox"
KEEP_BUILDS_SECONDS = 3600
# Builds through nox allow no warning. With a newer compiler, ACCEL_WERROR=0 lifts that.
STRICT_BUILD = {"ACCEL_WERROR": os.environ.get("ACCEL_WERROR", "1")}


class Environment:
    """Kept between runs. nox's own would not follow the stack's Python, or serve two sessions."""

    def __init__(self, session: nox.Session, folder: Path, stack: Collection[str] = ()) -> None:
        self.session = session
        self.folder = folder
        self.python = folder / "bin" / "python"
        base = find_stack(session, stack)
        link = "".join(f"import site; site.addsitedir({path!r})\n" for path in base.site_folders)
        identity = f"{folder}\n{base.python}\n{link}"
        if self._is_stale("base", identity):
            session.run_install(base.python, "-m", "venv", "--clear", str(folder))
            (site_packages,) = folder.glob("lib/python*/site-packages")
            (site_packages / "stack.pth").write_text(link)
            self._remember("base", identity)

    def run(
        self,
        command: str,
        *arguments: str | Path,
        env: Mapping[str, str | None] | None = None,
        silent: bool = False,
    ) -> None:
        variables = {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}", **STRICT_BUILD}
        program = self.folder / "bin" / command
        self.session.run(program, *arguments, env={**variables, **(env or {})}, silent=silent)

    def pip(self, *arguments: str | Path) -> None:
        self.session.run_install(
            self.python, "-m", "pip", *arguments, env=STRICT_BUILD, silent=True
        )

    def install(self, wanted: Iterable[tuple[Package, Iterable[str]]], *tools: str) -> None:
        """Install wheels, since they are the product."""
        packages = with_siblings(wanted)
        for package in packages:
            wheel = self._wheel(package)
            # pip would keep an older build that has the same version.
            if self._is_stale(package.name, str(wheel)):
                self.pip("install", "--force-reinstall", "--no-deps", wheel)
                self._remember(package.name, str(wheel))
        self._install_dependencies(packages, tools)

    def install_editable(
        self, wanted: Iterable[tuple[Package, Iterable[str]]], *tools: str
    ) -> None:
        packages = with_siblings(wanted)
        self.pip("install", "--no-deps", *(f"--editable={each.folder}" for each in packages))
        self._install_dependencies(packages, tools)

    def _install_dependencies(
        self, packages: Mapping[Package, Collection[str]], tools: Iterable[str]
    ) -> None:
        """By name: older pips refuse a path that another package asks for with other extras."""
        pins = [f"{with_extras(p.name, extras)}=={p.version}" for p, extras in packages.items()]
        self.pip("install", *pins, *tools)

    def _wheel(self, package: Package) -> Path:
        (library,) = self.folder.glob("lib/python*")
        builds = HOME / "_wheels" / library.name / package.name
        folder = builds / _fingerprint(package.folder)
        if not any(folder.glob("*.whl")):
            require_compiler(self.session, package)
            _prune(builds)
            folder.mkdir(parents=True, exist_ok=True)
            # Another nox in this checkout must never see half a wheel.
            with tempfile.TemporaryDirectory(dir=builds) as scratch:
                self.pip("wheel", "--no-deps", "--wheel-dir", scratch, package.folder)
                for wheel in Path(scratch).glob("*.whl"):
                    wheel.replace(folder / wheel.name)
        return next(folder.glob("*.whl"))

    def _is_stale(self, name: str, content: str) -> bool:
        stamp = self.folder / f"{name}.stamp"
        return not (self.python.exists() and stamp.exists() and stamp.read_text() == content)

    def _remember(self, name: str, content: str) -> None:
        (self.folder / f"{name}.stamp").write_text(content)


def package_environment(session: nox.Session, package: Package, testing: bool) -> Environment:
    """One for each package: its suite, tests, mutants and benchmarks share it."""
    stack = package.stack
    if "cuda" in session.posargs or "--device=cuda" in session.posargs:
        stack = [name for name in stack if name != "torch-npu"]
    with exclusive(HOME / package.session):
        environment = Environment(session, HOME / package.session, stack)
        if testing:
            environment.install([(package, package.extras + package.test_extras)], "pytest")
        else:
            environment.install([(package, package.extras)])
    return environment


def require_compiler(session: nox.Session, package: Package) -> None:
    is_compiled = (package.folder / "CMakeLists.txt").exists()
    if is_compiled and not (os.environ.get("CXX") or shutil.which("c++")):
        session.error("No C++ compiler: install g++ (apt) or gcc-c++ (dnf), or set CXX")


def with_extras(target: Path | str, extras: Collection[str]) -> str:
    return f"{target}[{','.join(sorted(extras))}]" if extras else str(target)


def _prune(builds: Path) -> None:
    """Recent builds stay, since another nox may be installing one."""
    for build in builds.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if build.stat().st_mtime < time.time() - KEEP_BUILDS_SECONDS:
                shutil.rmtree(build)


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256(repr(STRICT_BUILD).encode())
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        ignored = parts[0] in ("tests", "benchmarks", "build") or "__pycache__" in parts
        if path.is_file() and not ignored and not parts[0].startswith("."):
            digest.update(f"{parts}".encode() + path.read_bytes())
    return digest.hexdigest()[:16]
