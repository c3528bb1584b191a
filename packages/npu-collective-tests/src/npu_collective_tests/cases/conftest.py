"""A case whose first parameter is `group` runs on every rank, one to a card."""

import os

import torch

from accel_testkit import CannotRun
from accel_testkit.ranks import Job, Ranks
from npu_collective_tests.group import find_place, make_topology
from npu_collective_tests.limits import RETRY_SECONDS, extra_seconds


def count_ranks(run):
    return run.options["ranks"] or getattr(torch, run.device_type).device_count()


def job_of(run):
    return Job(
        "npu_collective_tests.group:Group",
        count_ranks(run),
        restart_after_failure=False,
        retry_seconds=RETRY_SECONDS if run.device == "npu" else 0,
        extra_seconds=extra_seconds(count_ranks(run) * run.nodes, os.environ),
    )


RANKS = Ranks(job_of, parameter="group")


def pytest_configure(config):
    RANKS.register(config)


def pytest_accel_probe(run):
    api, ranks = getattr(torch, run.device_type), count_ranks(run)
    if ranks > api.device_count():
        raise CannotRun(f"--ranks {ranks}: this node has {api.device_count()} cards")
    places = [find_place(run, card) for card in range(ranks)]
    if run.nodes == 1 and (reason := make_topology(api.get_device_name(0), places).why_not_all()):
        raise CannotRun(reason)
    return {"ranks": ranks * run.nodes}
