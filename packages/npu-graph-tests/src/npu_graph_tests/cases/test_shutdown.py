"""A process that ends while it holds a graph."""

import re

import pytest

from npu_graph_tests.child import run_child

COMPLAINT = re.compile(r"\berror\b|\bfailed\b|terminate called|Traceback", re.IGNORECASE)


def check_exit(card):
    card.need("graphs")
    child = run_child("exit_with_a_live_graph", card.device)
    errors = child.start_up_errors if child.errors is None else child.errors
    assert child.status == 0, f"the process ended with status {child.status}: {errors}"
    assert "total 12.0" in child.output
    assert not COMPLAINT.search(errors), f"the process complained: {errors}"


@pytest.mark.configurations("queue0-plain")
def test_exit_with_a_live_graph_and_the_queue_off(card):
    check_exit(card)


@pytest.mark.level("standard")
@pytest.mark.configurations("queue1-expandable")
def test_exit_with_a_live_graph_and_the_queue_on(card):
    check_exit(card)
