"""The code that calls a driver's library. It may hang or crash, so it runs in child processes."""

from __future__ import annotations

from typing import Any, Protocol

Values = dict[str, Any]
"""Fields of a `CardReading`."""


class Refused(Exception):
    """The library gave no answer."""


class Library(Protocol):
    """It also has a method for each reading, which takes a listed card and returns values."""

    is_simulated: bool

    def list_cards(self) -> list[Values]:
        """In the driver's order."""

    def readings_of(self, card: Values) -> list[str]:
        """Those that this chip has."""
