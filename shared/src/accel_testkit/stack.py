"""The chip, cards and releases of a node, by which a suite says where it applies."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from packaging.version import VERSION_PATTERN, Version

_FAMILIES = {
    "910A": r"Ascend910(Pro|Premium)?[AB]",
    "310P": r"Ascend310P.*",
    "910B": r"Ascend910B\d.*",
    "910_93": r"Ascend910_93.*",
    "950": r"Ascend950.*",
}
_MAIN_PACKAGES = ("rocshmem", "rocm", "torch_npu", "cann", "torch")
_LEADING_VERSION = re.compile(VERSION_PATTERN, re.VERBOSE | re.IGNORECASE)


def chip_family(chip: str) -> str:
    """One of 910A, 310P, 910B, 910_93 and 950, or empty for any other chip."""
    return next((name for name, pattern in _FAMILIES.items() if re.fullmatch(pattern, chip)), "")


def leading_version(text: str) -> Version | None:
    """Only the start, since a driver may call itself 25.0.rc1.1, and without a part like +cpu."""
    found = _LEADING_VERSION.match(text)
    return Version(Version(found[0]).public) if found else None


def name_release(versions: Mapping[str, str], packages: Iterable[str] = ()) -> str:
    """Such as "torch_npu 2.13.0": by these packages, or else by the vendor's main one."""
    names = list(packages) or [name for name in _MAIN_PACKAGES if name in versions][:1]
    return ", ".join(f"{name} {versions[name]}" for name in names) or "the release"


@dataclass(frozen=True)
class Stack:
    """What is not known is empty or 0, and must not keep a suite from applying."""

    chip: str = ""
    cards: int = 0
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def family(self) -> str:
        return chip_family(self.chip)

    def version(self, name: str) -> Version | None:
        return leading_version(self.versions.get(name, ""))
