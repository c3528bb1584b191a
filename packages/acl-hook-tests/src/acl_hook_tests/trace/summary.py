"""What `acl-trace` prints when the command has ended."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from acl_hook_tests.interposition.interposer import Failure
from acl_hook_tests.interposition.records import COUNTED, FAILED_ON_REQUEST, OVER_LIMIT, Call, Log
from acl_hook_tests.sizes import format_size
from acl_hook_tests.trace.chrome import pool_name

MAX_LISTED = 10


@dataclass
class Tally:
    calls: int = 0
    failed: int = 0
    nanoseconds: int = 0


@dataclass
class Pool:
    """One process's memory on one card, or its pinned memory."""

    process: int
    card: int
    peak: int = 0
    live: dict[int, Call] = field(default_factory=dict)


class Summary:
    def __init__(self, logs: Sequence[Log], failures: Sequence[Failure] = ()) -> None:
        self._logs = logs
        self._failures = failures
        self._tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self._pools: dict[tuple[Path, int], Pool] = {}
        self._unfinished: list[str] = []
        self._calls_by_log: Counter[tuple[Path, str]] = Counter()
        self._failed_on_request = self._over_limit = self._unknown_frees = 0

    def add(self, log: Log, call: Call) -> None:
        tally = self._tallies[call.name]
        tally.calls += 1
        tally.failed += bool(call.result)
        tally.nanoseconds += call.end - call.start
        if self._failures:
            self._calls_by_log[log.path, call.name] += 1
        if call.result is None:
            self._unfinished.append(f"{call.name} (process {log.process}, thread {call.thread})")
        if not call.flags:
            return
        self._failed_on_request += bool(call.flags & FAILED_ON_REQUEST)
        self._over_limit += bool(call.flags & OVER_LIMIT)
        self._unknown_frees += call.frees_unknown_memory
        if call.flags & COUNTED:
            pool = self._pools.setdefault((log.path, call.card), Pool(log.process, call.card))
            pool.peak = max(pool.peak, call.in_use)
            if call.symbol.effect.allocates:
                pool.live[call.allocation] = call
            else:
                pool.live.pop(call.allocation, None)

    def lines(self) -> Iterator[str]:
        if not self._tallies:
            yield "no ACL call was recorded: the command made none, or LD_PRELOAD did not reach it"
            return
        yield from self._call_table()
        if self._pools:
            yield from self._memory_table()
        yield from self._never_freed()
        if notes := list(self._notes()):
            yield from ("", *notes)

    def _call_table(self) -> Iterator[str]:
        total = sum(tally.calls for tally in self._tallies.values())
        processes = len({log.process for log in self._logs})
        yield f"calls: {total}, processes: {processes}"
        yield f"\n{'call':34} {'count':>9} {'failed':>7} {'total ms':>11}"
        for name, tally in sorted(self._tallies.items(), key=lambda item: -item[1].nanoseconds):
            yield f"{name:34} {tally.calls:9} {tally.failed:7} {tally.nanoseconds / 1e6:11.3f}"

    def _memory_table(self) -> Iterator[str]:
        yield f"\n{'process':8} {'memory':8} {'peak':>11} {'never freed':>12} {'blocks':>7}"
        for pool in self._pools.values():
            left = format_size(sum(call.size for call in pool.live.values()))
            yield (
                f"{pool.process:<8} {pool_name(pool.card):8} {format_size(pool.peak):>11} "
                f"{left:>12} {len(pool.live):7}"
            )

    def _never_freed(self) -> Iterator[str]:
        live = [(pool, call) for pool in self._pools.values() for call in pool.live.values()]
        if live:
            yield f"\nnever freed ({min(len(live), MAX_LISTED)} of {len(live)}, largest first):"
        for pool, call in heapq.nlargest(MAX_LISTED, live, key=lambda pair: pair[1].size):
            yield (
                f"{format_size(call.size):>11} at {call.values[0]:#x} from {call.name}, "
                f"process {pool.process}, {(call.start - self._logs[0].start) / 1e9:.6f} s"
            )

    def _notes(self) -> Iterator[str]:
        for call in self._unfinished[:MAX_LISTED]:
            yield f"never returned: {call}"
        if self._failed_on_request:
            yield f"calls failed by --fail: {self._failed_on_request}"
        for failure in self._failures:
            most = max(self._calls_by_log[log.path, failure.symbol] for log in self._logs)
            if most < failure.first:
                yield f"--fail {failure} was never reached: the most calls in a process were {most}"
        if self._over_limit:
            yield f"allocations refused by --limit: {self._over_limit}"
        if self._unknown_frees:
            yield (
                f"frees of memory whose allocation was not seen: {self._unknown_frees}. The memory "
                "figures and --limit miss it. `acl-hook-tests` shows whether this torch_npu's "
                "looked-up symbols bypass the preload."
            )
        for log in self._logs:
            if log.lost:
                yield f"process {log.process} filled its log: {log.lost} later calls are missing"
