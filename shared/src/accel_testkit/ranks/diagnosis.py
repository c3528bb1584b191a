"""Putting into words what became of each rank."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from accel_testkit.ranks.job import Layout
from accel_testkit.ranks.messages import Gather, Outcome
from accel_testkit.results import Verdict
from accel_testkit.text import some_of

_FRAME = re.compile(r'File "(.*)", line (\d+)')
_WORST_FIRST = (Verdict.CRASH, Verdict.FAIL, Verdict.UNSUPPORTED)
_MOST_NAMED = 32


@dataclass
class Progress:
    """How far each rank has got with one request."""

    layout: Layout
    noun: str
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    gathering: dict[int, Gather] = field(default_factory=dict)

    def busy(self) -> list[int]:
        heard = {*self.outcomes, *self.gathering}
        return [rank for rank in range(self.layout.size) if rank not in heard]

    def have_all_ended(self) -> bool:
        return len(self.outcomes) == self.layout.size

    def is_cut_short(self) -> bool:
        return any(outcome.verdict in _WORST_FIRST for outcome in self.outcomes.values())

    def verdict(self) -> Verdict:
        verdicts = {outcome.verdict for outcome in self.outcomes.values()}
        for verdict in _WORST_FIRST:
            if verdict in verdicts:
                return verdict
        if self.busy():
            return Verdict.HANG
        if self.gathering:
            return Verdict.FAIL
        return Verdict.FALLBACK if Verdict.FALLBACK in verdicts else Verdict.PASS

    def reason(self) -> str:
        """For any verdict but a hang."""
        verdict = self.verdict()
        reasons = {r: each.reason for r, each in self.outcomes.items() if each.verdict is verdict}
        if not reasons:
            waiting = self.name(self.gathering)
            return f"{self.name(self.outcomes)} finished, and left {waiting} at a gather or barrier"
        groups = _ranks_by_text(reasons)
        if not verdict.failed and list(map(len, groups.values())) == [self.layout.size]:
            return reasons[0]
        separator = " " if verdict is Verdict.CRASH else ": "
        return "\n".join(f"{self.name(ranks)}{separator}{text}" for text, ranks in groups.items())

    def reason_of_hang(self, seconds: float, stacks: Mapping[int, str], path: str) -> str:
        """Ranks that wait in one collective stand on one line, and those that are late do not."""
        goal = f"arrive where {self.name(self.gathering)} waited" if self.gathering else "finish"
        lines = [f"{self.name(self.busy())} did not {goal} within {seconds:g} s"]
        places = {rank: _place(stack, path) for rank, stack in stacks.items()}
        for place, ranks in _ranks_by_text(places).items():
            lines.append(f"{self.name(ranks)}: at {place}")
        return "\n".join(lines)

    def log(self, stacks: Mapping[int, str]) -> str:
        tracebacks = {rank: outcome.traceback for rank, outcome in self.outcomes.items()}
        groups = _ranks_by_text({**tracebacks, **stacks})
        return "\n".join(f"{self.name(ranks)}:\n{text}" for text, ranks in groups.items())

    def name(self, ranks: Iterable[int]) -> str:
        numbers = sorted(ranks)
        name = f"{self.noun}{'s' if len(numbers) > 1 else ''} {some_of(numbers, _MOST_NAMED)}"
        if len(self.layout.hosts) == 1:
            return name
        hosts = (self.layout.hosts[rank // self.layout.ranks_per_node] for rank in numbers)
        return f"{name} (on {some_of(dict.fromkeys(hosts))})"


def _ranks_by_text(texts: Mapping[int, str]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for rank in sorted(texts):
        if texts[rank]:
            groups[texts[rank]].append(rank)
    return groups


def _place(stack: str, path: str) -> str:
    """The innermost line of the case's own file."""
    lines = [line for file, line in _FRAME.findall(stack) if file == path]
    return f"{Path(path).name}:{lines[0]}" if lines else ""
