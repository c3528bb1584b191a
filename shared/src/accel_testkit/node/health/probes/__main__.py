"""Prints a line of JSON that lists the cards, and then one for each answer.

Each card gets a process of its own, which starts the library afresh: DCMI allows no threads, and
one card that hangs must not hide the others.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from accel_testkit.node.health.probes import Library, Refused, Values
from accel_testkit.node.health.probes.amd import AmdSmi
from accel_testkit.node.health.probes.dcmi import Dcmi

LIBRARIES: dict[str, Callable[[Path], Library]] = {"npu": Dcmi, "rocm": AmdSmi}


class Probe:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.open_library = partial(LIBRARIES[request["hardware"]], Path(request["root"]))
        self.answers = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # libraries print their complaints

    def run(self) -> None:
        from_child, to_parent = os.pipe()
        self._in_child(lambda: _send(to_parent, self._listing()))
        os.close(to_parent)
        with open(from_child) as pipe:
            listing = json.loads(pipe.read() or '{"failure": "the driver\'s library crashed"}')
        _send(self.answers, listing)
        for card, due in zip(listing.get("cards", []), listing.get("due", []), strict=True):
            if due:
                self._in_child(partial(self._read, card, due))
        for _ in range(1 + sum(map(bool, listing.get("due", [])))):
            os.wait()

    def _in_child(self, work: Callable[[], None]) -> None:
        if os.fork():
            return
        signal.alarm(int(self.request["seconds"]) + 2)  # in case our reader is killed
        try:
            work()
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)

    def _listing(self) -> dict[str, Any]:
        try:
            library = self.open_library()
            cards = [{**card, "card": index} for index, card in enumerate(library.list_cards())]
        except Refused as refusal:
            return {"failure": str(refusal)}
        wanted, chosen = self.request["readings"], self.request["cards"]
        due = [
            [name for name in wanted if name in library.readings_of(card)]
            if chosen is None or card["card"] in chosen
            else []
            for card in cards
        ]
        return {"cards": cards, "due": due, "simulated": library.is_simulated}

    def _read(self, card: Values, due: list[str]) -> None:
        library = None
        for name in due:
            try:
                library = library or self.open_library()
                answer = {"values": getattr(library, name)(card)}
            except Refused as refusal:
                answer = {"refusal": str(refusal)}
            _send(self.answers, {"card": card["card"], "reading": name, **answer})


def _send(descriptor: int, message: dict[str, Any]) -> None:
    os.write(descriptor, json.dumps(message).encode() + b"\n")


if __name__ == "__main__":
    Probe(json.loads(sys.argv[1])).run()
