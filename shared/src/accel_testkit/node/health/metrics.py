"""Verdicts as a file in Prometheus's text format, for node_exporter's textfile collector."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from accel_testkit.errors import Exit, UsageError
from accel_testkit.files import write_atomically
from accel_testkit.node.health.readings import NodeReading
from accel_testkit.node.health.rules import status_of
from accel_testkit.results import HealthFinding


class Metrics:
    def __init__(self, prefix: str) -> None:
        import prometheus_client  # only now, since it is slow to import

        self._library = prometheus_client
        self._prefix = prefix
        self._registry = prometheus_client.CollectorRegistry()
        self._gauges: dict[str, prometheus_client.Gauge] = {}

    def set(self, name: str, text: str, value: float, labels: Mapping[str, object]) -> None:
        if name not in self._gauges:
            self._gauges[name] = self._library.Gauge(
                name, text, list(labels), namespace=self._prefix, registry=self._registry
            )
        gauge = self._gauges[name]
        shown = {key: "" if each is None else each for key, each in labels.items()}
        (gauge.labels(**shown) if labels else gauge).set(value)

    def write(self, path: Path, verdict: Exit) -> None:
        try:
            write_atomically(path, self._library.generate_latest(self._registry).decode())
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            refusal = UsageError(f"--metrics: cannot write {path}: {cause}")
            refusal.status = verdict or Exit.USAGE  # a full disk must not hide a sick card
            raise refusal from None


def write_check_metrics(
    path: Path, name: str, node: NodeReading, findings: Sequence[HealthFinding]
) -> None:
    metrics, of_node = Metrics("accel_check"), {"node": name}
    meaning = "0 for well, 1 for faulty and 3 for unknown"
    metrics.set("status", f"The node's health: {meaning}.", status_of(findings), of_node)
    metrics.set("timestamp_seconds", "When the cards were read.", time.time(), of_node)
    metrics.set("simulated", "1 if the cards are simulated.", node.simulated, of_node)
    for card in node.cards:
        status = status_of([each for each in findings if each.card == card.card])
        labels = {**of_node, "card": card.card, "serial": card.serial}
        metrics.set("card_status", f"A card's health: {meaning}.", status, labels)
    for each in findings:
        labels = {**of_node, "card": each.card, "rule": each.rule, "state": each.state}
        metrics.set("finding", "1 for each rule that objects.", 1, labels)
    metrics.write(path, status_of(findings))
