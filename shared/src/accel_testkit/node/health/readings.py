"""What is read from the cards, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field

from accel_testkit.results import CardAddress

# What can be read of a card, in the order of reading. A chip that lacks a part is not asked.
READINGS = (
    "identity",
    "pcie",
    "health",
    "temperature",
    "clock",
    "throttling",
    "power",
    "processes",
    "firmware",
    "links",
    "ecc",
    "ports",
)
# They describe a card, and no rule needs them.
DESCRIPTIVE = ("identity", "clock", "power")


@dataclass
class CardReading:
    """A value is None or empty if it was not read."""

    card: int
    """Its index in the driver's order: what a process with no visibility variable calls it."""
    npu: int
    chip: int
    physical: int
    name: str
    serial: str = ""
    pci: str = ""
    health: int | None = None
    """0 is well; 1, 2 and 3 are minor, major and critical alarms."""
    fault_codes: dict[str, str] = field(default_factory=dict)
    celsius: int | None = None
    megahertz: int | None = None
    rated_megahertz: int | None = None
    throttled_by: list[str] = field(default_factory=list)
    watts: float | None = None
    processes: list[int] | None = None
    firmware_matches: bool | None = None
    links_well: bool | None = None
    link_lanes: dict[str, int] = field(default_factory=dict)
    """By port, of the links between cards."""
    ecc_enabled: bool | None = None
    pcie_lanes: int | None = None
    pcie_full_lanes: int | None = None
    ports_up: dict[str, bool] = field(default_factory=dict)
    """The card's own network ports."""
    port_address: str = ""
    counters: dict[str, int] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
    """Why, for each reading that was due and gave no answer."""

    @property
    def address(self) -> CardAddress:
        return CardAddress(self.card, self.npu, self.chip, self.serial, self.pci)


@dataclass
class NodeReading:
    hardware: str
    """npu or rocm."""
    cards: list[CardReading] = field(default_factory=list)
    failure: str = ""
    """Why the cards could not be listed."""
    device_files: int | None = None
    simulated: bool = False
    skipped: list[str] = field(default_factory=list)
