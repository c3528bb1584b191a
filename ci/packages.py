"""The packages of this repository, as their pyproject.toml files describe them."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nox.project import load_toml
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: str
    folder: Path
    requirements: dict[str, list[Requirement]]
    """By extra; those that are always needed are under ""."""
    session: str
    command: str | None
    stack: list[str]
    extras: list[str]
    test_extras: list[str]
    scripts: dict[str, Path]
    """Opt-in sessions, by name."""

    @property
    def mutants(self) -> Path:
        return self.folder / "tests" / "mutants.py"

    @property
    def benchmarks(self) -> list[Path]:
        return sorted(self.folder.glob("benchmarks/[!_]*.py"))


def read_package(folder: Path) -> Package:
    document = load_toml(folder / "pyproject.toml")
    project, settings = document["project"], document["tool"]["accel"]
    by_extra = {"": project.get("dependencies", []), **project.get("optional-dependencies", {})}
    return Package(
        name=project["name"],
        version=project["version"],
        folder=folder,
        requirements={extra: list(map(Requirement, lines)) for extra, lines in by_extra.items()},
        session=settings["session"],
        command=settings.get("command"),
        stack=settings.get("stack", []),
        extras=settings.get("extras", []),
        test_extras=settings.get("test-extras", []),
        scripts={name: folder / path for name, path in settings.get("scripts", {}).items()},
    )


@functools.cache
def all_packages(root: Path = ROOT) -> dict[str, Package]:
    manifests = [root / "shared/pyproject.toml", *sorted(root.glob("packages/*/pyproject.toml"))]
    return {package.name: package for package in (read_package(m.parent) for m in manifests)}


def with_siblings(wanted: Iterable[tuple[Package, Iterable[str]]]) -> dict[Package, set[str]]:
    """Packages and their extras, and every package of this repository that those need."""
    found: dict[Package, set[str]] = {}
    pending = [(package, extra) for package, extras in wanted for extra in ("", *extras)]
    while pending:
        package, extra = pending.pop()
        if extra in found.setdefault(package, set()):
            continue
        found[package].add(extra)
        for requirement in package.requirements[extra]:
            if sibling := all_packages().get(requirement.name):
                pending += [(sibling, name) for name in ("", *requirement.extras)]
    return {package: extras - {""} for package, extras in found.items()}
