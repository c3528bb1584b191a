"""What a case receives on each rank: its card, and its place in the process group."""

from __future__ import annotations

import contextlib
import datetime
import importlib
import os
import socket
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from packaging.version import Version

import accel_testkit
from accel_testkit import Run, chip_family
from accel_testkit.ranks import Rank
from accel_testkit.ranks.nodes import listen_on
from accel_testkit.stack import leading_version
from accel_testkit.tensors import assert_equal
from npu_collective_tests.collectives import COLLECTIVES, Call
from npu_collective_tests.support import why_unsupported
from npu_collective_tests.topology import Topology, place_of_card
from npu_collective_tests.values import UNWRITTEN, Values

BACKENDS = {"npu": "hccl", "cuda": "nccl"}
# The testkit's limit strikes first, and can say which ranks are missing.
LIBRARY_TIMEOUT = datetime.timedelta(hours=1)
DELAY_SIZE = 256
Message = tuple[torch.Tensor, int]
"""A tensor, and the rank at the other end."""


def find_place(run: Run, card: int) -> int:
    return place_of_card(card) if run.device_type == "npu" else card


def make_topology(chip: str, places: Sequence[int], nodes: int = 1) -> Topology:
    over_roce = os.environ.get("HCCL_INTRA_ROCE_ENABLE") == "1"
    return Topology(chip_family(chip), places, nodes, over_roce)


@dataclass
class Prepared:
    """A collective whose tensors are on the card."""

    name: str
    call: Call
    given: torch.Tensor
    output: torch.Tensor
    expected: torch.Tensor | None

    def launch(self, async_op: bool = False) -> Any:
        launch = COLLECTIVES[self.name].launch
        group = self.call.process_group
        return launch(self.call, self.given, self.output, group=group, async_op=async_op)


class Group(Rank):
    def set_up(self) -> None:
        warnings.simplefilter("ignore", FutureWarning)  # the newer names are not in older releases
        if self.run.device_type == "npu":
            importlib.import_module("torch_npu")
        self.device = torch.device(self.run.device_type, self.local_rank)
        self.api: Any = torch.get_device_module(self.device)
        self.api.set_device(self.device)
        if self.device.type == "npu":
            self.api.set_compile_mode(jit_compile=False)
            self.api.config.allow_internal_format = False
        self.chip: str = self.api.get_device_name(self.device)
        self.nodes = self.size // self.local_size
        hosts = self.gather(socket.gethostname())
        self.card_names = [self._card_name(rank, hosts) for rank in range(self.size)]
        places = self.gather(find_place(self.run, self.local_rank))
        self.topology = make_topology(self.chip, places, self.nodes)
        self._subgroups: dict[tuple[int, ...], Any] = {}
        self._mismatch: AssertionError | None = None
        self._connect()
        self.side = self.api.Stream()
        self._delay_matrix = torch.ones(DELAY_SIZE, DELAY_SIZE, device=self.device)
        self.api.synchronize()

    def _connect(self) -> None:
        dist.init_process_group(
            BACKENDS[self.device.type],
            store=self._open_store(),
            rank=self.rank,
            world_size=self.size,
            timeout=LIBRARY_TIMEOUT,
        )
        if self.topology.family == "310P":  # its communicator must come before any allocation
            world: Any = dist.group.WORLD
            world._get_backend(self.device).get_hccl_comm(self.rank)
        dist.all_reduce(torch.zeros(1, device=self.device))  # the communicator is made on first use

    def _open_store(self) -> Any:
        """It has no authentication, and on a socket of its own it would listen on every address."""
        host = os.environ["MASTER_ADDR"] if self.nodes > 1 else "127.0.0.1"
        listener = listen_on(host) if self.rank == 0 else None
        port = self.gather(listener and listener.getsockname()[1])[0]
        return dist.TCPStore(  # type: ignore[attr-defined]
            host,
            port,
            self.size,
            is_master=self.rank == 0,
            timeout=LIBRARY_TIMEOUT,
            master_listen_fd=listener.detach() if listener else None,
        )

    def _card_name(self, rank: int, hosts: list[str]) -> str:
        node, card = divmod(rank, self.local_size)
        return f"card {card}" if self.nodes == 1 else f"card {card} of node {node} ({hosts[rank]})"

    def tear_down(self) -> None:
        self.barrier()
        dist.destroy_process_group()

    def before_case(self) -> None:
        self._mismatch = None

    def after_case(self) -> None:
        self.api.synchronize()
        if self._mismatch:
            raise self._mismatch

    def need(self, feature: str, dtype: torch.dtype = torch.float32, ranks: int = 1) -> None:
        type_name = str(dtype).removeprefix("torch.")
        if reason := why_unsupported(self.chip, self.nodes, feature, type_name):
            accel_testkit.unsupported(reason)
        if self.size < ranks:
            accel_testkit.unsupported(f"it takes {ranks} cards")

    @contextlib.contextmanager
    def private_formats(self) -> Iterator[None]:
        """Elsewhere they are off, so that each chip runs the same operators."""
        if self.device.type != "npu":
            accel_testkit.unsupported("private formats are torch_npu's")
        self.api.config.allow_internal_format = True
        try:
            yield
        finally:
            self.api.config.allow_internal_format = False

    def has_cann_before(self, version: str) -> bool:
        """A release that cannot tell is old."""
        if self.device.type != "npu":
            return False
        ask = getattr(self.api.utils, "get_cann_version", lambda: "")
        found = leading_version(ask())
        return found is None or found < Version(version)

    def exchange(self, sends: Sequence[Message], receives: Sequence[Message]) -> None:
        """One batch, which leaves out the peers that this card has no link to."""
        batch = [
            dist.P2POp(call, tensor, peer)
            for call, messages in ((dist.isend, sends), (dist.irecv, receives))
            for tensor, peer in messages
            if self.topology.are_linked(self.rank, peer)
        ]
        for work in dist.batch_isend_irecv(batch) if batch else []:
            work.wait()

    def expect(self, actual: torch.Tensor, expected: torch.Tensor | None, what: str) -> None:
        """The case fails at its end: a rank that left early would strand its peers."""
        if expected is None or self._mismatch or torch.equal(actual := actual.cpu(), expected):
            return
        try:
            assert_equal(actual, expected, what=what)
        except AssertionError as mismatch:
            self._mismatch = mismatch

    def delay(self) -> None:
        """Keep the current stream busy, so that work that fails to wait for it overtakes it."""
        for _ in range(8):
            torch.mm(self._delay_matrix, self._delay_matrix)

    def meet(self) -> None:
        """Once this rank has made its calls. If one never does, the report can then name it."""
        getattr(self.side, "npu_stream", None)  # asking for a raw stream empties the task queue
        self.barrier()

    def subgroup(self, ranks: list[int]) -> Any:
        """Every rank must ask for it. Each is made once, since it takes memory on its cards."""
        if tuple(ranks) not in self._subgroups:
            self._subgroups[tuple(ranks)] = dist.new_group(ranks, LIBRARY_TIMEOUT)
        return self._subgroups[tuple(ranks)]

    def prepare(
        self,
        name: str,
        count: int,
        dtype: torch.dtype = torch.float32,
        reduction: str = "sum",
        *,
        turn: int = 0,
        ranks: list[int] | None = None,
    ) -> Prepared:
        """Each turn has other data. `ranks` names a subgroup that this rank is in."""
        self.need(name, dtype)
        members = ranks or list(range(self.size))
        values = Values(self.seed + turn, len(members), dtype, reduction)
        process_group = self.subgroup(ranks) if ranks else None
        call = Call(members.index(self.rank), len(members), count, values, process_group)
        collective = COLLECTIVES[name]
        given = values.of(call.rank, 0, collective.given(call)).to(self.device)
        expected = collective.expected(call)
        if collective.in_place or expected is None:
            return Prepared(name, call, given, given, expected)
        output = torch.full_like(expected, UNWRITTEN).to(self.device)
        return Prepared(name, call, given, output, expected)

    def verify(self, prepared: Prepared) -> None:
        what = f"{prepared.name} of {prepared.call.count} elements a rank"
        self.expect(prepared.output, prepared.expected, what)

    def check(self, prepared: Prepared) -> None:
        prepared.launch()
        self.meet()
        self.verify(prepared)
