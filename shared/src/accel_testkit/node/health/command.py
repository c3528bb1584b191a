"""`accel-testkit check`. A prolog waits for it, so it imports little."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from accel_testkit.errors import Exit
from accel_testkit.node.health.fault_codes import CODES_VARIABLE, read_fault_codes
from accel_testkit.node.health.metrics import write_check_metrics
from accel_testkit.node.health.reader import (
    SECONDS,
    SKIP_VARIABLE,
    hardware_of,
    read_cards,
    readings_without,
)
from accel_testkit.node.health.readings import READINGS, NodeReading
from accel_testkit.node.health.rules import findings_of, remarks_on, status_of
from accel_testkit.node.names import node_name
from accel_testkit.results import HealthFinding
from accel_testkit.text import counted, printable

SUMMARY = "read every card's health; exit 0 for well, 1 for faulty and 3 for unknown"
STATES = {Exit.PASSED: "well", Exit.FAILED: "faulty", Exit.CANNOT_RUN: "unknown"}
MOST_SECONDS = 3600
FINDINGS_IN_A_LINE = 4


def add_check_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=["auto", "npu", "rocm"], default="auto", help="(%(default)s)")
    add("--busy", action="store_true", help="jobs may be running, so a process is no fault")
    add("--cards", type=_cards, metavar="A,B", help="judge only these, in the driver's order")
    add("--expect-cards", type=_count, metavar="N", help="fewer than this is a fault")
    add(
        "--skip", metavar="A,B", help=f"do without some of {', '.join(READINGS)} (${SKIP_VARIABLE})"
    )
    add(
        "--fault-codes",
        type=Path,
        metavar="FILE",
        help=f"the site's own, as in MindCluster's faultCode.json (${CODES_VARIABLE})",
    )
    add(
        "--timeout",
        type=_seconds,
        default=SECONDS,
        metavar="S",
        help="for the driver (%(default)g)",
    )
    add("--json", action="store_true", help="print the findings and all readings as JSON")
    add("--metrics", type=Path, metavar="FILE", help="also write the verdict for Prometheus")
    parser.set_defaults(run=run_check)


def run_check(arguments: argparse.Namespace) -> Exit:
    codes = read_fault_codes(arguments.fault_codes)
    node = _read(arguments)
    findings = findings_of(node, busy=arguments.busy, codes=codes)
    if not node.failure and len(node.cards) < (arguments.expect_cards or 0):
        evidence = f"the driver lists {len(node.cards)} of {arguments.expect_cards} cards"
        findings.insert(0, HealthFinding(None, "card-lost", "faulty", evidence, "reset the node"))
    if arguments.cards is not None:
        findings = [each for each in findings if each.card in (None, *arguments.cards)]
        node = replace(node, cards=[each for each in node.cards if each.card in arguments.cards])
        for card in sorted(arguments.cards - {each.card for each in node.cards}):
            evidence = "the driver does not list it"
            findings.append(HealthFinding(card, "cards-unread", "unknown", evidence, "see --cards"))
    findings.sort(key=lambda each: each.state)
    name = node_name()
    status = status_of(findings)
    if arguments.json:
        verdict = {"format": 1, "node": name, "state": STATES[status]}
        details = {"findings": list(map(asdict, findings)), "remarks": remarks_on(node)}
        print(json.dumps({**verdict, **details, **asdict(node)}, indent=2))
    else:
        print(one_line(node, findings))
    if arguments.metrics:
        write_check_metrics(arguments.metrics, name, node, findings)
    return status


def _read(arguments: argparse.Namespace) -> NodeReading:
    readings = None if arguments.skip is None else readings_without(arguments.skip, "--skip")
    hardware = hardware_of() if arguments.device == "auto" else arguments.device
    if not hardware:
        return NodeReading("", failure="there is no sign of an Ascend or an AMD driver")
    return read_cards(hardware, seconds=arguments.timeout, readings=readings, cards=arguments.cards)


def one_line(node: NodeReading, findings: Sequence[HealthFinding]) -> str:
    """Schedulers cut it short, so the gravest comes first."""
    state = STATES[status_of(findings)].upper() + (" (simulated)" if node.simulated else "")
    alike: dict[tuple[str, str], list[int | None]] = {}
    for each in findings:
        alike.setdefault((each.evidence, each.action), []).append(each.card)
    parts = [
        f"{_name_cards(node, cards)}{evidence} [{action}]"
        for (evidence, action), cards in alike.items()
    ]
    if len(parts) > FINDINGS_IN_A_LINE:
        parts[FINDINGS_IN_A_LINE:] = [f"and {len(parts) - FINDINGS_IN_A_LINE} more in --json"]
    parts = parts or [counted(len(node.cards), "card"), *remarks_on(node)]
    return printable(" ".join(f"{state}: {'; '.join(parts)}".split()))


def _name_cards(node: NodeReading, cards: Sequence[int | None]) -> str:
    if None in cards:
        return ""
    if len(cards) > 1:
        return f"cards {','.join(map(str, cards))}: "
    for each in node.cards:
        if each.card == cards[0]:
            ids = f"NPU {each.npu} chip {each.chip}" if node.hardware == "npu" else each.pci
            return f"card {each.card} ({ids}): "
    return f"card {cards[0]}: "


def _cards(text: str) -> set[int]:
    if not re.fullmatch(r" *[0-9]{1,4} *(, *[0-9]{1,4} *)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of cards such as 0,1")
    return set(map(int, text.split(",")))


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of cards")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) <= MOST_SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 0 to {MOST_SECONDS} seconds")
    return float(text)
