"""Small virtual environments on top of the stack, and the wheels that go into them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import nox
from nox.command import CommandFailed

from ci.hardware import hardware_in_use, requested_device
from ci.locks import exclusive
from ci.packages import ROOT, Package, all_packages, with_siblings
from ci.release_stacks import release_stack
from ci.stack import find_stack

HOME = ROOT / ".nox"
KEEP_BUILDS_SECONDS = 3600
WHEELHOUSE = ROOT / "wheelhouse"
# Our own tests allow no compiler warning. A user's newer compiler must not stop a suite.
STRICT_BUILD = {"ACCEL_WERROR": os.environ.get("ACCEL_WERROR", "1")}
PIP_ADVICE = (
    "pip failed. If this machine has no package index, run `ci/nox -s wheelhouse` on one that has, "
    f"naming this platform and Python, and copy the folder to {WHEELHOUSE}"
)


class Environment:
    """Kept between runs. nox's own would not follow the stack's Python, or serve two sessions."""

    def __init__(
        self,
        session: nox.Session,
        folder: Path,
        stack: Collection[str] = (),
        keeps_stack: bool = False,
        release: str = "",
    ) -> None:
        """With `keeps_stack`, pip fails rather than shadow one of the vendor's packages.

        A `release` of torch_npu takes the place of the shared stack.
        """
        self.keeps_stack = keeps_stack
        self.session = session
        self.folder = folder
        self.python = folder / "bin" / "python"
        base = self._base = (
            release_stack(session, release) if release else find_stack(session, stack)
        )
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
        variables = {"PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}"}
        program = self.folder / "bin" / command
        self.session.run(program, *arguments, env={**variables, **(env or {})}, silent=silent)

    def pip(self, *arguments: str | Path) -> None:
        """From the wheelhouse alone if that is enough, and otherwise from the index."""
        command = [self.python, "-m", "pip", *arguments]
        if WHEELHOUSE.is_dir():
            offline: list[str | Path] = [*command, "--no-index", "--find-links", WHEELHOUSE]
            attempt = subprocess.run(offline, capture_output=True, text=True, errors="replace")
            if attempt.returncode == 0:
                return
            self.session.warn(f"{WHEELHOUSE} is not enough:\n{attempt.stderr[-1000:]}")
        try:
            self.session.run_install(*command, silent=True)
        except CommandFailed:
            self.session.error(PIP_ADVICE)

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
        if self.keeps_stack:
            constraints = self.folder / "constraints.txt"
            versions = self._base.versions.items()
            constraints.write_text("".join(f"{name}=={version}\n" for name, version in versions))
            pins.append(f"--constraint={constraints}")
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
    """One for each package. Without hardware its suite, tests, mutants and benchmarks share it."""
    if not testing:
        return suites_environment(session, package.session, [package])
    with exclusive(HOME / package.session):
        environment = Environment(session, HOME / package.session, package.stack)
        environment.install([(package, package.extras + package.test_extras)], "pytest")
    return environment


def suites_environment(session: nox.Session, name: str, packages: list[Package]) -> Environment:
    device = requested_device(session.posargs)
    stack = sorted({each for package in packages for each in package.stack})
    hardware = hardware_in_use(device)
    if device == "cuda" or hardware == ["rocm"]:
        stack = [each for each in stack if each != "torch-npu"]
    on_hardware = [package for package in packages if set(package.hardware) & set(hardware)]
    # A folder of its own, which has never held the simulator's triton-ascend.
    folder = HOME / (f"{name}-hardware" if on_hardware else name)
    with exclusive(folder):
        environment = Environment(session, folder, stack, keeps_stack=bool(on_hardware))
        environment.install(
            (package, package.hardware_extras if package in on_hardware else package.extras)
            for package in packages
        )
    return environment


def simulated_environment(session: nox.Session, release: str = "") -> Environment:
    """Every suite for an NPU, with the simulator."""
    suites = [each for each in all_packages().values() if each.command and "npu" in each.hardware]
    folder = HOME / f"simulated-{release or 'node'}"
    with exclusive(folder):
        environment = Environment(session, folder, ["torch", "torch-npu"], release=release)
        environment.install((package, package.extras) for package in suites)
    return environment


def require_compiler(session: nox.Session, package: Package) -> None:
    if package.is_compiled and not (os.environ.get("CXX") or shutil.which("c++")):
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
    digest = hashlib.sha256(os.environ.get("ACCEL_WERROR", "").encode())
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        ignored = parts[0] in ("tests", "benchmarks", "build") or "__pycache__" in parts
        if path.is_file() and not ignored and not parts[0].startswith("."):
            digest.update(f"{parts}".encode() + path.read_bytes())
    return digest.hexdigest()[:16]
