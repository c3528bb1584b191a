"""Whether a package may be released from this checkout."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from ci.git import GitError, git
from ci.packages import Package, all_packages


def reasons_to_refuse(root: Path, package: Package, tag: str | None = None) -> list[str]:
    try:
        found = [*_dirty_tree(root), *_tags(root, package, tag)]
    except GitError as error:
        found = [f"a release is built from a git commit: {error}"]
    return [*found, *_changelog(package), *_sibling_pins(root, package)]


def _dirty_tree(root: Path) -> Iterator[str]:
    if lines := git(root, "status", "--porcelain", "--untracked-files=normal").splitlines():
        names = ", ".join(line[3:] for line in lines[:5]) + (", ..." if lines[5:] else "")
        yield f"the tree is dirty: commit or remove {names}"


def _tags(root: Path, package: Package, given: str | None) -> Iterator[str]:
    # A tag leaves out the local part of a version, as in accel-testkit-v0.1.0.
    expected = f"{package.name}-v{Version(package.version).public}"
    here = git(root, "tag", "--points-at", "HEAD", "--list", f"{package.name}-v[0-9]*").split()
    for tag in dict.fromkeys([*here, *filter(None, [given])]):
        if tag not in (expected, f"{package.name}-v{package.version}"):
            yield f"the tag {tag} disagrees with version {package.version}: expected {expected}"
    is_released = git(root, "tag", "--list", expected)
    if is_released and git(package.folder, "diff", "--name-only", expected, "HEAD", "--", "."):
        yield f"{package.name} has changed since the tag {expected}: give it a new version"


def _changelog(package: Package) -> Iterator[str]:
    version = Version(package.version).public
    path = package.folder / "CHANGELOG.md"
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    heading = re.compile(rf"\[?v?{re.escape(version)}(\+[\w.]+)?\]?(\s|$)")
    sections = (section.partition("\n") for section in re.split(r"(?m)^## +", text)[1:])
    if not any(heading.match(title) and body.strip() for title, _, body in sections):
        yield f"the changelog has no entry: describe the release under `## {version}` in {path}"


def _sibling_pins(root: Path, package: Package) -> Iterator[str]:
    """No index serves a local version, so only such a pin keeps pip from a stranger's package."""
    for requirement in (each for group in package.requirements.values() for each in group):
        sibling = all_packages(root).get(canonicalize_name(requirement.name))
        if sibling is None or sibling.name == package.name:
            continue
        if not Version(sibling.version).local:
            yield f"{sibling.name} is depended on, so its version must end in +mono"
        elif str(requirement.specifier) != f"=={sibling.version}":
            yield f"`{requirement}` must be pinned as {sibling.name}=={sibling.version}"
