"""`accel-testkit defects`: what the installed suites know of a release, which need not be here."""

from __future__ import annotations

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from accel_testkit.command.registry import installed_suites, load_suite
from accel_testkit.context import Run
from accel_testkit.errors import CannotRun, Exit, UsageError
from accel_testkit.node.doctor.inventory import package_versions
from accel_testkit.node.doctor.pairings import canns_for
from accel_testkit.results import EFFECTS
from accel_testkit.stack import chip_family, leading_version
from accel_testkit.suite import Suite
from accel_testkit.verdict.known import KnownFailure, read_known, script_of

SUMMARY = "list what is known of a release, or what an upgrade gains and loses"
HARDWARE_OF = {"torch_npu": "npu", "torch": "npu", "cann": "npu", "rocshmem": "rocm"}


@dataclass
class Listed:
    name: str
    suite: str
    effect: str
    cause: str
    where: str
    """The chips or devices that it is confined to."""
    intermittent: bool
    workaround: str
    fixed: str
    script: str
    """The path of a program that shows it, and needs only the vendor's packages."""
    vendor_test: str
    """Where there is no script, the vendor's own test that shows it."""


@dataclass
class Release:
    versions: dict[str, str]
    cann: list[str]
    """Those that its torch_npu was published for."""
    defects: list[Listed] = field(default_factory=list)
    never_run: list[str] = field(default_factory=list)
    """The suites whose defects are only inferred, or unknown."""

    @property
    def name(self) -> str:
        return ", ".join(f"{package} {version}" for package, version in self.versions.items())


def add_defects_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "releases",
        nargs="*",
        metavar="PACKAGE==VERSION",
        help="such as torch_npu==2.13.0 (the installed one); name a package twice for an upgrade",
    )
    parser.add_argument("--chip", help="only what strikes this chip, such as Ascend910B3")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run_defects)


def run_defects(arguments: argparse.Namespace) -> Exit:
    suites = [load_suite(name) for name in installed_suites()]
    if arguments.chip is not None and not chip_family(arguments.chip):
        raise UsageError(f"--chip: {arguments.chip!r} is no full name, such as Ascend910B3")
    releases = [describe(each, suites, arguments.chip) for each in _parse(arguments.releases)]
    upgrade = _upgrade(*releases) if len(releases) == 2 else {}
    if arguments.json:
        print(json.dumps({"releases": list(map(asdict, releases)), **upgrade}, indent=2))
        return Exit.PASSED
    for release in releases:
        _print(release)
    for key, names in upgrade.items():
        print(f"The upgrade {key.replace('_', ' ')}: {', '.join(names) or 'nothing'}")
    return Exit.PASSED


def _parse(words: Sequence[str]) -> list[dict[str, str]]:
    if not words:
        installed = package_versions(())
        if "torch_npu" not in installed:
            raise UsageError("torch_npu is not installed: name a release, as in torch_npu==2.13.0")
        return [{name: installed[name] for name in ("torch_npu", "torch") if name in installed}]
    releases: list[dict[str, str]] = [{}]
    for word in words:
        name, _, version = word.partition("==")
        name = name.strip().lower().replace("-", "_")
        if name not in HARDWARE_OF or not leading_version(version):
            packages = ", ".join(HARDWARE_OF)
            raise UsageError(f"{word!r} is not PACKAGE==VERSION, for one of {packages}")
        if name in releases[-1]:
            releases.append({})
        releases[-1][name] = version.strip()
    if len(releases) > 2:
        raise UsageError("name at most two releases")
    for versions in releases:
        if torch := re.match(r"\d+\.\d+\.\d+", versions.get("torch_npu", "")):
            versions.setdefault("torch", torch[0])  # torch_npu is numbered after its torch
    return releases


def describe(versions: dict[str, str], suites: Sequence[Suite], chip: str | None = None) -> Release:
    hardware = HARDWARE_OF[next(iter(versions))]
    release = Release(versions, canns_for(versions.get("torch_npu", "")))
    suites = [suite for suite in suites if hardware in suite.devices]
    if not suites:
        raise CannotRun(f"no installed suite knows of {release.name}, and each ships its defects")
    facts = {**versions, "chip": chip} if chip else versions
    for suite in suites:
        for path in shipped_files(suite, hardware):
            release.defects += _listed(path, suite, facts)
        if not _has_run_on(suite, versions):
            release.never_run.append(suite.name)
    release.defects.sort(key=lambda each: EFFECTS.index(each.effect))
    return release


def shipped_files(suite: Suite, hardware: str) -> Sequence[Path]:
    options = {option.key: None for option in suite.options}
    return suite.known(Run(hardware, "full", 0, "", 0, options))


def _has_run_on(suite: Suite, versions: Mapping[str, str]) -> bool:
    return leading_version(versions.get("torch_npu", "")) in map(leading_version, suite.run_on)


def _listed(path: Path, suite: Suite, facts: Mapping[str, str]) -> Iterator[Listed]:
    """What the facts do not settle, such as the chip, says who is hit."""
    entries: dict[str, KnownFailure] = {}
    places: dict[str, list[str]] = defaultdict(list)
    for entry in read_known(path):
        settled, unsettled = entry.split_by(facts)
        if entry.defect and settled.applies_in(facts):
            entries.setdefault(entry.defect.name, entry)
            places[entry.defect.name].append(unsettled)
    for name, entry in entries.items():
        assert entry.defect
        script = script_of(name, path)
        yield Listed(
            name,
            suite.name,
            entry.effect,
            entry.defect.cause,
            " or ".join(dict.fromkeys(places[name])) if all(places[name]) else "",
            entry.defect.intermittent,
            entry.defect.workaround,
            entry.defect.fixed,
            str(script) if script.exists() else "",
            entry.vendor_test,
        )


def _upgrade(old: Release, new: Release) -> dict[str, list[str]]:
    """A defect is known to be gone only if its suite has run on the new release."""
    before, after = ({each.name for each in release.defects} for release in (old, new))
    gone = [each for each in old.defects if each.name not in after]
    come = [each for each in new.defects if each.name not in before]
    return {
        "fixes": [each.name for each in gone if each.suite not in new.never_run],
        "may_fix": [each.name for each in gone if each.suite in new.never_run],
        "brings": [each.name for each in come if each.suite not in old.never_run],
        "may_bring": [each.name for each in come if each.suite in old.never_run],
    }


def _print(release: Release) -> None:
    cann = (
        f", for CANN {' or '.join(release.cann)}" if release.cann else ", whose CANN is not known"
    )
    print(f"{release.name}{cann if 'torch_npu' in release.versions else ''}\n")
    for each in release.defects:
        effect = f"{each.effect}, now and then" if each.intermittent else each.effect
        print(f"{each.name} ({effect}; {each.suite})\n  {each.cause}")
        details = {
            "only where": each.where,
            "way round": each.workaround,
            "fixed": each.fixed,
            "script": each.script,
            "vendor's test": each.vendor_test,
        }
        print("".join(f"  {label}: {text}\n" for label, text in details.items() if text))
    if release.never_run:
        print(f"Never run on it, so more may be wrong: {', '.join(release.never_run)}\n")
