"""The packages of this repository, as their pyproject.toml files describe them."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from nox.project import load_toml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True, eq=False)
class Package:
    """From `session` on, the fields are the keys of `[tool.accel]`, spelt there with hyphens."""

    name: str
    version: str
    folder: Path
    requirements: dict[str, list[Requirement]]
    """By extra; those that are always needed are under ""."""
    build_requirements: list[str]
    session: str
    """The name of its nox session."""
    command: str | None
    """What that session runs. Without one, it runs tests/."""
    stack: list[str]
    """What it needs of the shared stack: "torch", "torch-npu"."""
    hardware: list[str]
    """What its suite qualifies: "npu" (the default), "rocm" or "npu rocm"."""
    extras: list[str]
    """Installed on a machine without that hardware."""
    hardware_extras: list[str]
    """Those that take the place of `extras` on that hardware."""
    test_extras: list[str]
    """Further ones for its tests, mutants and benchmarks."""
    scripts: dict[str, Path]
    """Opt-in sessions by name, each of which runs one file."""
    is_long: bool
    """With `long = true`, a bare `nox` runs only the quick level of its suite."""
    smoke: list[str]
    """The command by which `nox -s release` proves an installation: by default the quick level."""

    @property
    def sessions(self) -> list[str]:
        """Those that a change in this package calls for."""
        sessions = [self.session]
        if self.command:
            sessions.append(f"tests({self.session})")
        if self.mutants.exists():
            sessions.append(f"mutants({self.session})")
        return sessions

    @property
    def is_compiled(self) -> bool:
        return (self.folder / "CMakeLists.txt").exists()

    @property
    def mutants(self) -> Path:
        """It passes planted faults to `accel_testkit.mutants.run_mutants`."""
        return self.folder / "tests" / "mutants.py"

    @property
    def benchmarks(self) -> list[Path]:
        """Each prints its ratios, and fails on a missed target."""
        return sorted(self.folder.glob("benchmarks/[!_]*.py"))


def read_package(folder: Path) -> Package:
    document = load_toml(folder / "pyproject.toml")
    project, settings = document["project"], document["tool"]["accel"]
    by_extra = {"": project.get("dependencies", []), **project.get("optional-dependencies", {})}
    command = settings.get("command")
    extras = settings.get("extras", [])
    return Package(
        name=canonicalize_name(project["name"]),
        version=project["version"],
        folder=folder,
        requirements={extra: list(map(Requirement, lines)) for extra, lines in by_extra.items()},
        session=settings["session"],
        command=command,
        stack=settings.get("stack", []),
        extras=extras,
        hardware=settings.get("hardware", "npu").split(),
        hardware_extras=settings.get("hardware-extras", [e for e in extras if e != "sim"]),
        build_requirements=document["build-system"]["requires"],
        test_extras=settings.get("test-extras", []),
        scripts={name: folder / path for name, path in settings.get("scripts", {}).items()},
        is_long=settings.get("long", False),
        smoke=shlex.split(settings.get("smoke", _default_smoke(project["name"], command))),
    )


def _default_smoke(name: str, command: str | None) -> str:
    return f"{command} --level quick" if command else f"python -c 'import {name.replace('-', '_')}'"


@functools.cache
def all_packages(root: Path = ROOT) -> dict[str, Package]:
    manifests = [root / "shared/pyproject.toml", *sorted(root.glob("packages/*/pyproject.toml"))]
    packages = [read_package(manifest.parent) for manifest in manifests]
    # nox would let the later of two sessions with one name replace the earlier.
    names = [name for package in packages for name in (package.session, *package.scripts)]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"[tool.accel] tables name the session {min(repeated)!r} twice")
    return {package.name: package for package in packages}


def with_siblings(
    wanted: Iterable[tuple[Package, Iterable[str]]], packages: Mapping[str, Package] | None = None
) -> dict[Package, set[str]]:
    """Packages and their extras, and every package of this repository that those need."""
    packages = packages or all_packages()
    found: dict[Package, set[str]] = {}
    pending = [(package, extra) for package, extras in wanted for extra in ("", *extras)]
    while pending:
        package, extra = pending.pop()
        if extra in found.setdefault(package, set()):
            continue
        found[package].add(extra)
        for requirement in package.requirements[extra]:
            if sibling := packages.get(canonicalize_name(requirement.name)):
                pending += [(sibling, name) for name in ("", *requirement.extras)]
    return {package: extras - {""} for package, extras in found.items()}
