"""What `child.run_child` runs."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import torch

from accel_testkit.tensors import assert_equal
from npu_graph_tests.card import Card
from npu_graph_tests.child import mark
from npu_graph_tests.features import PROBES
from npu_graph_tests.values import draw, scramble

# The allocator looks at its events, however lazily, once over 512 blocks are waiting for them.
LENT_BLOCKS = 700
_kept_until_exit: list[Any] = []


def exit_with_a_live_graph(card: Card) -> None:
    x, graph = torch.zeros(4, device=card.device), card.new_graph()
    with card.api.graph(graph):
        with card.forked(card.sides[0]):
            x.add_(3)
        card.join(card.sides[0])
    graph.replay()
    print("total", x.cpu().sum().item())
    mark()
    graph.replay()
    _kept_until_exit.extend([graph, x])


def use_the_allocator(card: Card) -> None:
    mark()
    check_a_backlog_of_lent_blocks(card)
    check_blocks_of_many_sizes(card)
    if not card.lacks("graphs") and not card.lacks("capture"):
        x = draw().to(card.device)
        captured = card.capture(lambda: scramble(scramble(x, 1), 2))
        check_a_backlog_of_lent_blocks(card)
        x.copy_(fresh := draw())
        assert_equal(captured.replay(), scramble(scramble(fresh, 1), 2), what="a graph's result")


def check_a_backlog_of_lent_blocks(card: Card) -> None:
    for round_ in range(3):
        lent = [torch.empty(100, device=card.device) for _ in range(LENT_BLOCKS)]
        while lent:
            lent.pop().record_stream(card.sides[0])
        card.api.synchronize()
        fresh = [torch.full((100,), float(number), device=card.device) for number in range(20)]
        expected = torch.arange(20.0)[:, None].expand(20, 100)
        assert_equal(torch.stack(fresh), expected, what=f"the new blocks of round {round_}")
    card.api.empty_cache()


def check_blocks_of_many_sizes(card: Card) -> None:
    """Splitting, rounding and collecting must never give two live tensors the same bytes."""
    generator = torch.Generator().manual_seed(0)
    live: dict[int, torch.Tensor] = {}
    for number in range(120):
        size = int(2 ** (6 + 17.5 * torch.rand(1, generator=generator).item()))
        live[number] = torch.empty(size, device=card.device)
        live[number][:: max(1, size // 16)].fill_(number)
        if number % 3:
            del live[list(live)[number * 7 % len(live)]]
    for number, block in live.items():
        samples = block[:: max(1, len(block) // 16)].cpu()
        assert_equal(samples, torch.full_like(samples, number), what=f"block {number}")


PROGRAMS = {each.__name__: each for each in (exit_with_a_live_graph, use_the_allocator)}

if __name__ == "__main__":
    program, device_name = sys.argv[1:]
    if device_name.startswith("npu"):
        importlib.import_module("torch_npu")
    device = torch.device(device_name)
    torch.get_device_module(device).set_device(device)
    PROGRAMS[program](Card(device, PROBES))
