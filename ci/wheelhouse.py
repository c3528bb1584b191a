"""Gathering the wheels that a node with no network needs."""

from __future__ import annotations

import argparse
import re
import zipfile
from collections.abc import Iterator, Mapping
from email.parser import BytesParser
from pathlib import Path

import nox
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ci.environments import HOME, WHEELHOUSE, Environment
from ci.packages import all_packages, with_siblings

NOX = "nox>=2025.5"
# scikit-build-core asks for them where the machine has none.
BUILD_TOOLS = ("cmake", "ninja")
# That of the oldest systems that torch's own wheels support.
DEFAULT_GLIBC_MINOR = 28
_PLATFORM = re.compile(
    r"(?:linux[-_]|manylinux_2_(?P<glibc>[0-9]{2})_|manylinux(?P<legacy>2014)_)?"
    r"(?P<machine>x86_64|aarch64)"
)


def gather(session: nox.Session) -> None:
    parser = argparse.ArgumentParser("nox -s wheelhouse --")
    add = parser.add_argument
    add("--platform", type=platform_tags, help="x86_64, aarch64 or a tag (this machine's)")
    add("--python", "--python-version", type=_python_version, metavar="3.N", help="(this one)")
    add("--simulator", action="store_true", help="add what every suite needs without hardware")
    arguments = parser.parse_args(session.posargs)
    options = ["--only-binary=:all:", *(f"--platform={tag}" for tag in arguments.platform or ())]
    markers = {"extra": ""}
    if arguments.platform:
        markers["platform_machine"] = arguments.platform[0].removeprefix("linux_")
    if arguments.python:
        options.append(f"--python-version={arguments.python}")
        markers["python_version"] = arguments.python
        markers["python_full_version"] = f"{arguments.python}.0"
    python = Environment(session, HOME / "wheelhouse").python
    wanted = _applying(_requirements(arguments.simulator), markers)
    asked: set[str] = set()
    # pip judges markers by the Python that it runs on, and so misses what only the node's needs.
    while wanted - asked:
        asked |= wanted
        command = ["download", "--dest", str(WHEELHOUSE), *options, *sorted(asked)]
        session.run(python, "-m", "pip", *command, silent=True, log=False)
        needs = [need for wheel in WHEELHOUSE.glob("*.whl") for need in _needs_of(wheel)]
        here = _applying(needs, {"extra": ""})
        wanted = _applying(needs, markers) - here
    session.log(f"{WHEELHOUSE} holds {len(list(WHEELHOUSE.glob('*.whl')))} wheels")


def platform_tags(text: str) -> list[str]:
    """pip takes only the tags that it is given, and not older ones that would do."""
    found = _PLATFORM.fullmatch(text)
    if not found:
        example = "x86_64, aarch64 or a tag like manylinux_2_34_aarch64"
        raise argparse.ArgumentTypeError(f"{text!r} is not {example}")
    newest = 17 if found["legacy"] else int(found["glibc"] or DEFAULT_GLIBC_MINOR)
    systems = ["linux", *(f"manylinux_2_{minor}" for minor in range(newest, 4, -1))]
    return [f"{system}_{found['machine']}" for system in (*systems, "manylinux2014")]


def _python_version(text: str) -> str:
    if not re.fullmatch(r"3\.[1-9][0-9]", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Python from 3.10 on, such as 3.11")
    return text


def _requirements(simulator: bool) -> list[Requirement]:
    packages = all_packages()
    wanted = [(each, each.hardware_extras) for each in packages.values()]
    if simulator:
        wanted += [(each, each.extras) for each in packages.values()]
    found = [Requirement(NOX)]
    for package, extras in with_siblings(wanted).items():
        found += map(Requirement, package.build_requirements)
        found += map(Requirement, BUILD_TOOLS if package.is_compiled else ())
        found += [each for extra in ("", *extras) for each in package.requirements[extra]]
    return [each for each in found if canonicalize_name(each.name) not in packages]


def _applying(requirements: list[Requirement], markers: Mapping[str, str]) -> set[str]:
    """Those whose markers hold, without the markers."""
    return {
        str(each).partition(";")[0]
        for each in requirements
        if each.marker is None or each.marker.evaluate(dict(markers))
    }


def _needs_of(wheel: Path) -> Iterator[Requirement]:
    with zipfile.ZipFile(wheel) as archive:
        name = min((n for n in archive.namelist() if n.endswith(".dist-info/METADATA")), key=len)
        metadata = BytesParser().parsebytes(archive.read(name), headersonly=True)
    return map(Requirement, metadata.get_all("Requires-Dist", []))
