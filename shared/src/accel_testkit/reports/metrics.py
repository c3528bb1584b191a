"""A report's verdict and the cards' speeds, for Prometheus."""

from __future__ import annotations

import time
from pathlib import Path

from accel_testkit.node.health.metrics import Metrics
from accel_testkit.results import Report, Subject
from accel_testkit.verdict.speed import RATE_SUFFIX, is_figure


def write_report_metrics(path: Path, report: Report) -> None:
    metrics = Metrics("accel_qualify")
    metrics.set("qualified", "1 if the nodes and the release qualified.", report.qualified, {})
    metrics.set("status", "The exit status of the verdict.", report.exit_status, {})
    metrics.set("timestamp_seconds", "When the verdict was given.", time.time(), {})
    for node in report.nodes:
        labels = {"node": node.name, "answer": node.answer}
        metrics.set("node", "1 for each node, which is fit, unfit or not proven.", 1, labels)
    for objection in report.grounds:
        for subject in objection.subjects or [Subject()]:
            link = "-".join(map(str, subject.link or ()))
            about = {"rule": objection.rule, **vars(subject), "link": link}
            metrics.set("objection", "1 for each rule and what it objects to.", 1, about)
    for run in report.split_runs():
        for case in run.cases if run.proves_health else ():
            card = run.visible[case.card] if case.card < len(run.visible) else case.card
            for name, value in case.facts.items():
                if name in (f"bytes{RATE_SUFFIX}", f"operations{RATE_SUFFIX}") and is_figure(value):
                    about = {"node": run.node, "card": card, "case": case.id}
                    metrics.set(name, "A card's speed in one case.", value, about)
    metrics.write(path, report.exit_status)
