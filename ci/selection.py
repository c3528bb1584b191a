"""Which sessions a change calls for. In doubt, all of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ci.git import GitError, git
from ci.packages import all_packages, with_siblings

PACKAGE_DOCS = ("README.md", "CHANGELOG.md")


@dataclass(frozen=True)
class Selection:
    sessions: list[str]
    why: str


def select(root: Path, base: str | None) -> Selection:
    if not base:
        return _everything(root, "no --base is given")
    try:
        return select_for(root, changed_paths(root, base))
    except GitError as error:
        return _everything(root, f"cannot compare with {base} ({error})")


def changed_paths(root: Path, base: str) -> list[str]:
    """Since this branch left `base`, committed or not. A rename counts under both names."""
    fork = git(root, "merge-base", "--end-of-options", base, "HEAD")
    diff = ("diff", "--name-only", "--no-renames", "--relative", "-z")
    listings = [
        git(root, *diff, fork, "HEAD", "--"),
        git(root, *diff, "--cached", "--"),
        git(root, *diff, "--"),
        git(root, "ls-files", "--others", "--exclude-standard", "-z"),
    ]
    return sorted({path for listing in listings for path in listing.split("\0") if path})


def select_for(root: Path, paths: Iterable[str]) -> Selection:
    packages = all_packages(root)
    changed = set()
    for name in paths:
        path = root / name
        if name == "README.md" or name.startswith("docs/"):
            continue
        owner = next((each for each in packages.values() if path.is_relative_to(each.folder)), None)
        if owner is None:
            return _everything(root, f"{name} belongs to no package")
        # A package without its README does not build, so only edits count as docs.
        if not (path.parent == owner.folder and path.name in PACKAGE_DOCS and path.exists()):
            changed.add(owner)
    sessions = [
        session
        for package in packages.values()
        if changed & with_siblings([(package, package.requirements)], packages).keys()
        for session in package.sessions
    ]
    names = ", ".join(sorted(package.name for package in changed))
    return Selection(sessions, f"Changed: {names or 'no package'}")


def _everything(root: Path, why: str) -> Selection:
    sessions = [name for package in all_packages(root).values() for name in package.sessions]
    return Selection(["ci", *sessions], f"Selecting everything: {why}")
