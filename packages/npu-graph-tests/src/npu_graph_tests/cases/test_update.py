"""External events, and updates of a graph's tasks between replays."""

import contextlib

import pytest
import torch

from accel_testkit.tensors import assert_equal
from npu_graph_tests.values import draw, scramble


class Updatable:
    """A captured `out = x + alpha * other`. It waits for its update, as attention does in vLLM.

    An update must keep the number and the kind of the kernels, so alpha is 1 always or never.
    """

    def __init__(self, card, x, other, out, alpha=2):
        self.api, self.x, self.out = card.api, x, out
        self.updated = card.api.ExternalEvent()
        stream = card.api.current_stream()
        self.updated.wait(stream)
        self.updated.reset(stream)
        self.api.graph_task_group_begin(stream)
        torch.add(x, other, alpha=alpha, out=out)
        self.group = self.api.graph_task_group_end(stream)

    def update(self, other, alpha):
        stream = self.api.current_stream()
        self.api.graph_task_update_begin(stream, self.group)
        try:
            torch.add(self.x, other, alpha=alpha, out=self.out)
        except RuntimeError:
            with contextlib.suppress(RuntimeError):  # the first error is the one to report
                self.api.graph_task_update_end(stream)
            raise
        self.api.graph_task_update_end(stream)
        self.updated.record(stream)


@pytest.fixture(autouse=True)
def _needs_external_events(card):
    card.need("graphs", "external events")


def test_a_graph_waits_for_an_external_event(card):
    x = draw().to(card.device)
    ready = card.api.ExternalEvent()

    def body():
        ready.wait()
        ready.reset()
        return scramble(x, 1)

    captured = card.capture(body)
    for _ in range(3):
        fresh = draw()
        uploaded = fresh.to(card.device)
        with card.forked(card.sides[0]):
            card.delay()
            x.copy_(uploaded)
            ready.record()
        assert_equal(captured.replay(), scramble(fresh, 1))


def test_an_external_event_orders_two_graphs(card):
    x = draw().to(card.device)
    done = card.api.ExternalEvent()

    def body():
        card.delay()
        result = scramble(x, 1)
        done.record()
        return result

    def follow():
        done.wait()
        done.reset()
        return first.result + 1

    first = card.capture(body)
    second = card.capture(follow)
    for _ in range(3):
        x.copy_(fresh := draw())
        first.replay()
        with card.on(card.sides[0]):
            assert_equal(second.replay(), scramble(fresh, 1) + 1)
        card.api.synchronize()


def test_updates_change_scalars_and_addresses(card, dtype):
    card.need("task updates")
    # Most chips scale bfloat16 in a second kernel, whose workspace an update would free at once.
    alphas = [1] * 5 if dtype == torch.bfloat16 else [2, 3, 4, 2, 3]
    start, others = draw(dtype), [draw(dtype) for _ in range(3)]
    x, *on_card = (each.to(card.device) for each in [start, *others])
    out = torch.empty_like(x)
    captured = card.capture(lambda: Updatable(card, x, on_card[0], out, alphas[0]))
    for index, alpha in zip([1, 2, 0, 0], alphas[1:], strict=True):
        with card.forked(card.sides[0]):
            captured.result.update(on_card[index], alpha)
        captured.replay()
        assert_equal(out, start + alpha * others[index])


def test_an_update_changes_only_its_own_group(card):
    card.need("task updates")
    start, other = draw(), draw()
    x, on_card = start.to(card.device), other.to(card.device)
    outs = [torch.empty_like(x) for _ in range(3)]
    captured = card.capture(lambda: [Updatable(card, x, on_card, out) for out in outs])
    alphas = [2, 2, 2]
    for changed, alpha in [(1, 3), (2, 4), (0, 5)]:
        alphas[changed] = alpha
        with card.forked(card.sides[0]):
            for index, task in enumerate(captured.result):
                if index == changed:
                    task.update(on_card, alpha)
                else:
                    task.updated.record()
        captured.replay()
        for index, out in enumerate(outs):
            assert_equal(out, start + alphas[index] * other, what=f"group {index}'s result")


@pytest.mark.parametrize("rounds", [40, pytest.param(2000, marks=pytest.mark.level("full"))])
def test_a_fast_host_runs_rounds_ahead(card, rounds):
    """Only stream waits order the rounds. If one is lost, an event is too, and a replay hangs."""
    card.need("task updates")
    start, other = draw(), draw()
    x, on_card = start.to(card.device), other.to(card.device)
    out, total = torch.empty_like(x), torch.zeros_like(x)

    def body():
        task = Updatable(card, x, on_card, out)
        card.delay()
        total.add_(out)
        return task

    captured = card.capture(body)
    for _ in range(rounds):
        with card.forked(card.sides[0]):
            captured.result.update(on_card, 3)
        captured.replay()
    assert_equal(total, rounds * (start + 3 * other))
