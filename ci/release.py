"""Building one package from the last commit, and proving it as a user would get it."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import nox

from ci.environments import HOME, Environment, require_compiler, with_extras
from ci.git import git
from ci.packages import ROOT, Package, with_siblings
from ci.readiness import reasons_to_refuse

DIST = ROOT / "dist"
CHECKSUMS = "SHA256SUMS"


def release_package(session: nox.Session, package: Package, tag: str | None, by_git: bool) -> None:
    # The siblings go out with the package, since no index has them.
    extras = with_siblings([(package, package.extras)])
    found = [
        reason
        for each in extras
        for reason in reasons_to_refuse(ROOT, each, tag if each is package else None)
    ]
    if found:
        session.error("\n  ".join([f"cannot release {package.name}:", *dict.fromkeys(found)]))
    commit = git(ROOT, "rev-parse", "HEAD")
    with tempfile.TemporaryDirectory(prefix="release-") as name:
        scratch = Path(name)
        built = _build(session, list(extras), commit, scratch)
        wheels = {each: next(folder.glob("*.whl")).as_uri() for each, folder in built.items()}
        _prove(session, package, extras, wheels, scratch / "from-wheel")
        if by_git:
            # In a requirement with a name, pip refuses a git URL that has no host.
            repository = f"git+file://localhost{quote(str(ROOT))}@{commit}"
            urls = {
                each: f"{repository}#subdirectory={each.folder.relative_to(ROOT)}"
                for each in extras
            }
            _prove(session, package, extras, urls, scratch / "from-git")
        DIST.mkdir(exist_ok=True)
        for file in (file for folder in built.values() for file in sorted(folder.iterdir())):
            shutil.copyfile(file, DIST / file.name)
            session.log(f"dist/{file.name}")
    write_checksums(DIST)


def _build(
    session: nox.Session, packages: list[Package], commit: str, scratch: Path
) -> dict[Package, Path]:
    """From a fresh checkout, so that no ignored file can slip in."""
    source = scratch / "source"
    git(scratch, "clone", "--quiet", "--no-checkout", str(ROOT), str(source))
    git(source, "checkout", "--quiet", "--detach", commit)
    builder = Environment(session, HOME / "release")
    builder.pip("install", "build")
    built = {package: scratch / "built" / package.name for package in packages}
    for package, out in built.items():
        require_compiler(session, package)
        # With neither --sdist nor --wheel, build makes the wheel from the sdist.
        folder = source / package.folder.relative_to(ROOT)
        builder.run("python", "-m", "build", "--outdir", out, folder, silent=True)
    shutil.rmtree(source)
    return built


def _prove(
    session: nox.Session,
    package: Package,
    extras: Mapping[Package, set[str]],
    urls: Mapping[Package, str],
    folder: Path,
) -> None:
    environment = Environment(session, folder / "venv", package.stack)
    requirements = [f"{with_extras(each.name, extras[each])} @ {url}" for each, url in urls.items()]
    environment.pip("install", *requirements)
    with session.chdir(folder):
        environment.run(*package.smoke, env={"PYTHONPATH": None})


def write_checksums(folder: Path) -> None:
    files = sorted([*folder.glob("*.whl"), *folder.glob("*.tar.gz")])
    lines = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (folder / CHECKSUMS).write_text("".join(lines))
