"""Reading all cards within a time limit."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from accel_testkit.errors import UsageError
from accel_testkit.node.health.host_readings import read_pcie_width, read_ports
from accel_testkit.node.health.readings import READINGS, CardReading, NodeReading
from accel_testkit.node.root import ascend_device_files, ascend_folder, gist_of, node_root, openable

SECONDS = 15.0
SKIP_VARIABLE = "ACCEL_CHECK_SKIP"


def read_cards(
    hardware: str,
    *,
    root: Path | None = None,
    seconds: float = SECONDS,
    readings: Collection[str] | None = None,
    cards: Collection[int] | None = None,
) -> NodeReading:
    """Of npu or rocm hardware. By default all readings but those that the site skips.

    The driver's library gets `seconds`, and then the tools do. What they refuse is in the result.
    """
    root = root or node_root()
    if readings is None:
        readings = readings_without(os.environ.get(SKIP_VARIABLE, ""), SKIP_VARIABLE)
    request = {
        "hardware": hardware,
        "root": str(root.absolute()),
        "seconds": seconds,
        "readings": [name for name in READINGS if name in readings],
        "cards": None if cards is None else list(cards),
    }
    node = NodeReading(hardware, skipped=[name for name in READINGS if name not in readings])
    messages: list[dict[str, Any]]
    messages, silence = _run_probe(request, root)
    listing, *messages = messages or [{"failure": f"the list of cards {silence}"}]
    node.failure, node.simulated = listing.get("failure", ""), listing.get("simulated", False)
    node.cards = [CardReading(**card) for card in listing.get("cards", [])]
    due = listing.get("due", [])
    for card in node.cards:
        answers = {each["reading"]: each for each in messages if each["card"] == card.card}
        _take_answers(card, due[card.card], answers, silence)
    if hardware == "npu":
        node.device_files = len(openable(ascend_device_files(root)))
        _add_host_readings(node.cards, due, root, seconds)
    return node


def hardware_of(root: Path | None = None) -> str | None:
    """npu or rocm. Device files come first, since one image may hold both vendors' software."""
    root = root or node_root()
    signs = {
        root / "dev/davinci_manager": "npu",
        root / "dev/kfd": "rocm",
        ascend_folder(root, "driver"): "npu",
        root / "sys/module/amdgpu": "rocm",
    }
    return next((hardware for path, hardware in signs.items() if path.exists()), None)


def readings_without(skipped: str, source: str) -> list[str]:
    names = [name.strip() for name in skipped.split(",") if name.strip()]
    if unknown := [name for name in names if name not in READINGS]:
        raise UsageError(f"{source}: {unknown[0]!r} is not one of {', '.join(READINGS)}")
    if "health" in names:
        raise UsageError(f"{source}: health cannot be skipped")
    return [name for name in READINGS if name not in names]


def _run_probe(request: dict[str, Any], root: Path) -> tuple[list[dict[str, Any]], str]:
    """Its messages, and what became of those that are missing."""
    # A prolog has none of the variables through which DCMI finds the rest of the driver.
    driver = ascend_folder(root, "driver") / "lib64"
    folders = [os.environ.get("LD_LIBRARY_PATH"), f"{driver}/driver", f"{driver}/common"]
    probe = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.probes", json.dumps(request)],
        cwd="/",  # `-m` would import from the working folder
        env={**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        output, complaints = probe.communicate(timeout=request["seconds"])
        last_words = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        silence = f"ended its process: {gist_of(last_words)}"
    except subprocess.TimeoutExpired as timeout:
        output = timeout.stdout or b""
        silence = f"gave no answer within {request['seconds']:g} s"
    finally:
        # And no wait: a call that is stuck in a sick driver may never end.
        if probe.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(probe.pid, signal.SIGKILL)
    messages = []
    for line in output.splitlines():
        with contextlib.suppress(ValueError):  # one that was cut short counts as missing
            messages.append(json.loads(line))
    return messages, silence


def _take_answers(
    card: CardReading, due: Sequence[str], answers: dict[str, dict[str, Any]], silence: str
) -> None:
    for name in due:
        if name not in answers:
            card.unread[name] = f"the query {silence}"
            return  # the later ones were never made
        if "refusal" in answers[name]:
            card.unread[name] = answers[name]["refusal"]
            continue
        values = answers[name]["values"]
        card.counters |= values.pop("counters", {})
        vars(card).update(values)


def _add_host_readings(
    cards: Sequence[CardReading], due: Sequence[Sequence[str]], root: Path, seconds: float
) -> None:
    for card in cards:
        if card.pci:
            read_pcie_width(card, root)
    with_ports = [card for card in cards if "ports" in due[card.card]]
    with ThreadPoolExecutor(max(len(with_ports), 1)) as pool:
        list(pool.map(lambda card: read_ports(card, root, seconds), with_ports))
