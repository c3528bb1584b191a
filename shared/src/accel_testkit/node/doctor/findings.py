"""What the doctor can find."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    severity: str
    """A "problem" is known to be wrong; a "note" is only worth knowing."""
    what: str
    mend: str
    """The fix, under the name that stored results use."""
    card: int | None = None
    """The one card that it is about, in the driver's order."""

    @property
    def fix(self) -> str:
        return self.mend
