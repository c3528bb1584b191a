"""The releases of CANN that can be simulated, and what each lacks."""

from __future__ import annotations

import re

DEFAULT_CANN = "9.1.0"
SERIES = ("8.5", "9.0", "9.1")
# The functions of libascendcl.so that are younger than the oldest series.
FIRST_SERIES = {"aclmdlRIGetId": "9.1"}


def parse_cann(version: str) -> str:
    """The version in full: 8.5 stands for 8.5.0."""
    match = re.fullmatch(r"(\d\.\d)(\.\d)?", version, re.ASCII)
    if not match or match[1] not in SERIES:
        raise ValueError(
            f"{version!r} is not a release of CANN that is modelled; "
            f"choose one of {', '.join(SERIES)}, such as {DEFAULT_CANN}"
        )
    return match[1] + (match[2] or ".0")


def absent_functions(version: str) -> list[str]:
    age = SERIES.index(version.rpartition(".")[0])
    return [name for name, first in FIRST_SERIES.items() if age < SERIES.index(first)]
