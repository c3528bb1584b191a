"""The rules that turn readings into findings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from accel_testkit.errors import Exit
from accel_testkit.node.health.fault_codes import ACTIONS, HARMLESS, FaultCodes, read_fault_codes
from accel_testkit.node.health.reader import SKIP_VARIABLE
from accel_testkit.node.health.readings import DESCRIPTIVE, CardReading, NodeReading
from accel_testkit.results import HealthFinding
from accel_testkit.text import counted

HEALTH_NAMES = {0: "OK", 1: "Warning", 2: "Alarm", 3: "Critical", 0xFFFFFFFF: "absent"}
# The vendor's limits. ascend-dmi measures no speed from this heat on, and replaces at these pages.
HOT_WHEN_IDLE = 90
MOST_ISOLATED_PAGES = 63
FULL_LINK_LANES = 4
# Limits of current and power are met in ordinary work. These are not.
GRAVE_THROTTLING = ("heat", "power brake")
# The counters that must not grow: the rule and the action. Growth of the others is a remark.
GROWTH_RULES = {
    "uncorrectable errors": ("ecc-grew", "replace the card"),
    "isolated pages": ("ecc-grew", "replace the card"),
    "times the port came up": ("port-flapped", "check the cable and the switch"),
}


def findings_of(
    node: NodeReading, *, busy: bool = False, codes: FaultCodes | None = None
) -> list[HealthFinding]:
    """With `busy`, jobs may be running, so a process on a card is no fault."""
    if node.failure:
        action = "check the driver and its mounts"
        return [HealthFinding(None, "cards-unread", "unknown", node.failure, action)]
    codes = read_fault_codes() if codes is None else codes
    findings = list(_node_findings(node))
    for card in node.cards:
        findings += alarm_findings(card, codes)
        for rule, (evidence_of, action) in CARD_RULES.items():
            if busy and rule == "leftover-process":
                continue
            if evidence := evidence_of(card, node):
                findings.append(HealthFinding(card.card, rule, "faulty", evidence, action))
        for name, why in card.unread.items():
            if name not in DESCRIPTIVE:
                findings.append(_unread(card, name, why))
    return findings


def findings_of_growth(before: NodeReading, after: NodeReading) -> list[HealthFinding]:
    """Only what changed. Cards are numbered as in `before`."""
    findings = []
    for card, later in _pairs(before, after):
        if later is None:
            evidence = "the driver no longer lists it"
            findings.append(
                HealthFinding(card.card, "card-lost", "faulty", evidence, "reset the node")
            )
            continue
        for name, evidence in _growth(card, later):
            if name in GROWTH_RULES:
                rule, action = GROWTH_RULES[name]
                findings.append(HealthFinding(card.card, rule, "faulty", evidence, action))
    return findings


def status_of(findings: Sequence[HealthFinding]) -> Exit:
    if any(each.state == "faulty" for each in findings):
        return Exit.FAILED
    return Exit.CANNOT_RUN if findings else Exit.PASSED


def remarks_on(node: NodeReading, before: NodeReading | None = None) -> list[str]:
    """What is worth knowing, and has no limit to be held against."""
    remarks = [f"not read, on request: {', '.join(node.skipped)}"] if node.skipped else []
    if any(card.ports_up for card in node.cards) and not _is_cabled(node):
        remarks.append("no network port is up or has an address")
    remarks += [
        f"card {card.card} has the fault code {code} {text}".strip()
        for card in node.cards
        for code, text in card.fault_codes.items()
    ]
    for card, later in _pairs(before, node) if before else ():
        grown = _growth(card, later) if later else []
        remarks += [f"card {card.card}: {text}" for name, text in grown if name not in GROWTH_RULES]
    return remarks


def alarm_findings(card: CardReading, codes: FaultCodes) -> list[HealthFinding]:
    """Listed codes decide. For the others, the card's own health does."""
    classes = [codes.get(int(code, 16)) for code in card.fault_codes]
    grave = [name for name in ACTIONS if name in classes and name != HARMLESS]
    is_excused = bool(classes) and all(name == HARMLESS for name in classes)
    if not grave and (not card.health or is_excused):
        return []
    evidence = f"its health is {HEALTH_NAMES.get(card.health or 0, card.health)}"
    for code, text in card.fault_codes.items():
        evidence += f", code {code} {text}".rstrip()
    action = ACTIONS[grave[-1]] if grave else "reset the card"
    return [HealthFinding(card.card, "card-alarm", "faulty", evidence, action)]


def _node_findings(node: NodeReading) -> Iterator[HealthFinding]:
    listed = f"the driver lists {counted(len(node.cards), 'card')}"
    if len(node.cards) < (node.device_files or 0):
        evidence = f"{listed}, and there are {node.device_files} device files"
        yield HealthFinding(None, "card-lost", "faulty", evidence, "reset the node")
    elif not node.cards:
        yield HealthFinding(None, "cards-unread", "unknown", listed, "load the driver")
    addressed = any(card.port_address for card in node.cards)
    states = [is_up for card in node.cards for is_up in card.ports_up.values()]
    if addressed and len(states) > 1 and not any(states):
        evidence = "the network ports have addresses, and all are down"
        yield HealthFinding(None, "port-down", "faulty", evidence, "check the switch")


def _unread(card: CardReading, name: str, why: str) -> HealthFinding:
    if why.startswith("the query"):
        action = "reset the card"
    elif name == "health":
        action = "run as root, on a card that no other container holds"
    else:
        action = f"run as root with the driver's folder mounted, or set {SKIP_VARIABLE}={name}"
    return HealthFinding(card.card, "card-unread", "unknown", f"{name}: {why}", action)


def _memory_errors(card: CardReading, _: NodeReading) -> str:
    count = card.counters.get("uncorrectable errors")
    return f"{counted(count, 'uncorrectable memory error')} since its reset" if count else ""


def _worn_memory(card: CardReading, node: NodeReading) -> str:
    count = card.counters.get("isolated pages", 0)
    is_worn = node.hardware == "npu" and count > MOST_ISOLATED_PAGES
    return f"{count} pages of its memory are isolated" if is_worn else ""


def _ecc_off(card: CardReading, _: NodeReading) -> str:
    return "ECC is switched off" if card.ecc_enabled is False else ""


def _hot(card: CardReading, _: NodeReading) -> str:
    is_hot = card.processes == [] and (card.celsius or 0) >= HOT_WHEN_IDLE
    return f"it is at {card.celsius} C while idle" if is_hot else ""


def _throttled(card: CardReading, _: NodeReading) -> str:
    causes = [cause for cause in card.throttled_by if cause in GRAVE_THROTTLING]
    return f"its clock is held down by {' and '.join(causes)}" if causes else ""


def _bad_links(card: CardReading, node: NodeReading) -> str:
    # An Ascend card for a PCIe slot has no HCCS, and its answers mean nothing.
    if node.hardware == "npu" and not any(any(each.link_lanes.values()) for each in node.cards):
        return ""
    narrow = [
        f"link {port} has {lanes} of {FULL_LINK_LANES} lanes"
        for port, lanes in card.link_lanes.items()
        if 0 < lanes < FULL_LINK_LANES
    ]
    if narrow:
        return ", ".join(narrow)
    return "a link to another card reports errors" if card.links_well is False else ""


def _ports_down(card: CardReading, node: NodeReading) -> str:
    """Many nodes have ports with no cable. One is due if it is up on another card."""
    due = {port for each in node.cards for port, is_up in each.ports_up.items() if is_up}
    if any(each.port_address for each in node.cards):
        if not card.port_address:
            return ""
        if len(node.cards) == 1 and len(card.ports_up) == 1:
            due = set(card.ports_up)
    down = [port for port, is_up in card.ports_up.items() if not is_up and port in due]
    return f"its network port {', '.join(down)} is down" if down else ""


def _narrow_pcie(card: CardReading, _: NodeReading) -> str:
    lanes, full = card.pcie_lanes, card.pcie_full_lanes
    return f"its PCIe link has {lanes} of {full} lanes" if lanes and full and lanes < full else ""


def _wrong_firmware(card: CardReading, _: NodeReading) -> str:
    return "its firmware does not go with the driver" if card.firmware_matches is False else ""


def _leftover_processes(card: CardReading, _: NodeReading) -> str:
    return f"it is held by process {', '.join(map(str, card.processes))}" if card.processes else ""


# By rule: what gives the evidence, if there is any, and the action.
CARD_RULES: dict[str, tuple[Callable[[CardReading, NodeReading], str], str]] = {
    "ecc-errors": (_memory_errors, "reset the card"),
    "memory-worn": (_worn_memory, "replace the card"),
    "ecc-off": (_ecc_off, "switch ECC on"),
    "card-throttled": (_throttled, "check the cooling and the power supply"),
    "card-hot": (_hot, "check the cooling"),
    "link-degraded": (_bad_links, "reset the node, and then reseat the card"),
    "port-down": (_ports_down, "check the cable and the switch"),
    "pcie-narrow": (_narrow_pcie, "reseat the card"),
    "firmware-mismatch": (_wrong_firmware, "install the driver's own firmware"),
    "leftover-process": (_leftover_processes, "end the process"),
}


def _is_cabled(node: NodeReading) -> bool:
    return any(card.port_address or any(card.ports_up.values()) for card in node.cards)


def _pairs(before: NodeReading, after: NodeReading) -> list[tuple[CardReading, CardReading | None]]:
    """A lost card shifts the numbers of those behind it, but not their places."""
    if after.failure:
        return []
    place_of = attrgetter("physical" if before.hardware == "npu" else "pci")
    by_place = {place_of(card): card for card in after.cards}
    return [(card, by_place.get(place_of(card))) for card in before.cards]


def _growth(card: CardReading, later: CardReading) -> list[tuple[str, str]]:
    return [
        (name, f"{name} grew from {count} to {later.counters[name]}")
        for name, count in card.counters.items()
        if later.counters.get(name, count) > count
    ]
