"""The faults that can be planted, read from the table that the runtime is compiled with."""

from __future__ import annotations

import re
from pathlib import Path

TABLE = Path(__file__).parent / "native" / "runtime" / "base" / "faults.def"


def all_faults() -> dict[str, str]:
    """What each fault does, by its name on the command line."""
    rows = re.findall(r'^FAULT\((\w+), "(.*)"\)$', TABLE.read_text(), re.MULTILINE)
    return {name.replace("_", "-"): effect for name, effect in rows}
