"""A case whose first parameter is `group` runs on every rank, one to a card."""

import torch

from accel_testkit import CannotRun
from accel_testkit.ranks import Job, Ranks


def count_ranks(run):
    return run.options["ranks"] or getattr(torch, run.device_type).device_count()


def job_of(run):
    return Job("npu_collective_tests.group:Group", count_ranks(run), restart_after_failure=False)


RANKS = Ranks(job_of, parameter="group")


def pytest_configure(config):
    RANKS.register(config)


def pytest_accel_probe(run):
    cards = getattr(torch, run.device_type).device_count()
    if count_ranks(run) > cards:
        raise CannotRun(f"--ranks {count_ranks(run)}: this node has {cards} cards")
    return {"ranks": count_ranks(run) * run.nodes}
