"""Programs over several streams, as data. One runs on the card, and in plain order on the CPU."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch

from accel_testkit.tensors import assert_equal
from npu_graph_tests.card import Card
from npu_graph_tests.values import draw, mix, scramble

MAIN = 0
Waits = Literal["streams", "events", "reused events"]
WAITS: tuple[Waits, ...] = ("streams", "events", "reused events")


class Step(NamedTuple):
    """Mixes two earlier values. Value 0 is made from the input, and value n by the nth step."""

    stream: int
    left: int
    right: int


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    slow_stream: int
    waits: Waits = "streams"

    @property
    def joined_steps(self) -> list[Step]:
        """The main stream ends by using all that is unused. Other streams join through those."""
        steps = list(self.steps)
        used = {value for step in steps for value in (step.left, step.right)}
        total = 0
        for value in range(1, len(self.steps) + 1):
            if value not in used:
                steps.append(Step(MAIN, value, total))
                total = len(steps)
        return steps

    def reference(self, source: torch.Tensor) -> list[torch.Tensor]:
        values = [scramble(source, 0)]
        for step in self.joined_steps:
            values.append(mix(values[step.left], values[step.right], len(values)))
        return values

    def launch(self, card: Card, source: torch.Tensor) -> list[torch.Tensor]:
        """Issues only the waits that the data needs: one more could hide one that is lost."""
        streams = [card.api.current_stream(), *card.sides]
        steps = [Step(MAIN, 0, 0), *self.joined_steps]
        readers = defaultdict(set)
        for step in steps:
            readers[step.left].add(step.stream)
            readers[step.right].add(step.stream)
        stream_events = [card.api.Event() for _ in streams]
        events: dict[int, Any] = {}
        values: list[torch.Tensor] = []
        forked = {MAIN}
        for number, step in enumerate(steps):
            stream = streams[step.stream]
            for value in sorted({step.left, step.right}):
                maker = steps[value].stream
                if maker != step.stream and self.waits == "streams":
                    stream.wait_stream(streams[maker])
                elif maker != step.stream:
                    stream.wait_event(events[value])
            if step.stream not in forked:
                forked.add(step.stream)
                card.complete_fork()
            with card.on(stream):
                if step.stream == self.slow_stream:
                    card.delay()
                left, right = (values[step.left], values[step.right]) if values else [source] * 2
                values.append(mix(left, right, number))
            if self.waits != "streams" and readers[number] - {step.stream}:
                fresh = self.waits == "events"
                events[number] = card.api.Event() if fresh else stream_events[step.stream]
                events[number].record(stream)
        return values


def check_program(
    card: Card, program: Program, *, captured: bool, dtype: torch.dtype = torch.float32
) -> None:
    source = draw(dtype).to(card.device)
    graph = card.capture(lambda: program.launch(card, source)) if captured else None
    for round_ in range(3):
        fresh = draw(dtype)
        source.copy_(fresh)
        values = graph.replay() if graph else program.launch(card, source)
        # The last first: reading it waits for the main stream alone, as a user's program would.
        for number, expected in reversed(list(enumerate(program.reference(fresh)))):
            assert_equal(values[number], expected, what=f"value {number} of round {round_}")


def _steps(*rows: tuple[int, int, int]) -> tuple[Step, ...]:
    return tuple(Step(*row) for row in rows)


SHAPES = {
    "fork": _steps((1, 0, 0), (0, 0, 0)),
    "nested": _steps((1, 0, 0), (2, 1, 1), (3, 2, 2), (2, 3, 2), (1, 4, 1), (0, 0, 0)),
    "wide": _steps(*((stream, 0, 0) for stream in range(1, 9))),
    "chained": _steps((1, 0, 0), (2, 1, 0), (3, 2, 1), (4, 3, 2)),
    "crossed": _steps((1, 0, 0), (2, 0, 0), (1, 2, 1), (2, 1, 2), (1, 4, 3), (2, 3, 4)),
    "reforked": _steps((1, 0, 0), (0, 1, 0), (1, 2, 2), (0, 3, 2), (1, 4, 4), (0, 5, 4)),
    # Two layers: a shared expert on stream 1 overlaps the router and the experts on 2 and 3.
    "experts": _steps(
        *[(1, 0, 0), (0, 0, 0), (2, 2, 0), (3, 2, 0), (0, 3, 4), (0, 1, 5)],
        *[(1, 6, 6), (0, 6, 6), (2, 8, 6), (3, 8, 6), (0, 9, 10), (0, 7, 11)],
    ),
}
