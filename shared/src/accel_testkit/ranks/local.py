"""The rank processes of this node."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from accel_testkit.context import current_run
from accel_testkit.node.processes import ProcessTree, describe_exit
from accel_testkit.ranks.job import Job, Layout
from accel_testkit.ranks.messages import Facts, Outcome, SetUp, socket_address, stack_file
from accel_testkit.results import Verdict
from accel_testkit.workers.protocol import DUMP_STACKS

# Not -m, which would put the user's folder on sys.path.
_BOOTSTRAP = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from accel_testkit.ranks.program import main; main()"
)
_STACK_SECONDS = 2.0
_LAUNCHER_EXIT_SECONDS = 5.0


class LocalRanks:
    """Threads pass each rank's messages, and its death, to `report(rank, message)`."""

    def __init__(
        self, job: Job, report: Callable[[int, Any], None], record: Callable[[dict[str, Any]], None]
    ) -> None:
        self._job = job
        self._report = report
        self._record = record
        # Private to the user. MPI's files go there too, since it leaves them if it is killed.
        self._scratch = tempfile.TemporaryDirectory(prefix="ranks-", ignore_cleanup_errors=True)
        self.folder = self._scratch.name
        self._listener = socket.socket(socket.AF_UNIX)
        with socket_address(self.folder) as address:
            self._listener.bind(address)
        self._listener.listen(job.ranks_per_node)
        self._trees: list[tuple[int | None, ProcessTree]] = []
        self._channels: dict[int, Connection] = {}
        self._processes: dict[int, psutil.Process] = {}

    def launch(self, layout: Layout, folders: Sequence[str], set_up: SetUp) -> None:
        command = [sys.executable, "-u", "-c", _BOOTSTRAP, str(layout.ranks_per_node), *folders]
        # As torchrun does: ranks that each take a thread for every core slow each other 30-fold.
        shared = {
            "OMP_NUM_THREADS": "1",
            **os.environ,
            "TMPDIR": self.folder,
            **self._job.environment,
        }
        for process in self._job.launcher(command, layout):
            environment = {**shared, **process.environment}
            # Only the first rank can have the terminal, and stop at a breakpoint.
            has_terminal = current_run().pdb and not process.rank
            if not has_terminal:
                environment["PYTHONBREAKPOINT"] = "0"
            output = None if has_terminal else sys.stdout.buffer
            tree = ProcessTree(process.command, environment, output, scratch=self.folder)
            self._trees.append((process.rank, tree))
            ranks = layout.local_ranks if process.rank is None else [process.rank]
            _in_background(self._watch, tree, ranks, process.rank is None)
        _in_background(self._accept, layout, set_up)

    def send(self, rank: int, message: object) -> None:
        with contextlib.suppress(OSError):  # its death is reported by the thread that reads
            self._channels[rank].send(message)

    def stacks(self, ranks: Iterable[int]) -> dict[int, str]:
        """Of those of these ranks that are alive on this node."""
        files = {}
        for rank in set(ranks).intersection(self._processes):
            with contextlib.suppress(psutil.Error):
                self._processes[rank].send_signal(DUMP_STACKS)
                files[rank] = Path(stack_file(self.folder, rank))
        deadline = time.monotonic() + _STACK_SECONDS
        while time.monotonic() < deadline and not all(f.stat().st_size for f in files.values()):
            time.sleep(0.02)
        time.sleep(0.1)  # a stack is written piece by piece
        return {rank: file.read_text(errors="replace") for rank, file in files.items()}

    def wait_for_exit(self, seconds: float) -> list[str]:
        """Returns what went wrong."""
        deadline = time.monotonic() + seconds
        problems = []
        for rank, tree in self._trees:
            name = "the launcher" if rank is None else f"{self._job.noun} {rank}"
            try:
                if status := tree.root.wait(max(deadline - time.monotonic(), 0)):
                    problems.append(f"{name} {describe_exit(status)}")
            except subprocess.TimeoutExpired:
                problems.append(f"{name} did not exit")
        psutil.wait_procs(self._started_by_launcher(), max(deadline - time.monotonic(), 0))
        return problems

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        for process in list(self._processes.values()):
            with contextlib.suppress(psutil.Error):
                process.kill()
        for rank, tree in self._trees:
            if rank is None:  # it may have ranks on other nodes to end
                tree.root.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    tree.root.wait(_LAUNCHER_EXIT_SECONDS)
            tree.kill()
        self._listener.close()
        self._scratch.cleanup()

    def _started_by_launcher(self) -> list[psutil.Process]:
        children = {rank for rank, _ in self._trees}
        return [process for rank, process in self._processes.items() if rank not in children]

    def _watch(self, tree: ProcessTree, ranks: Iterable[int], is_launcher: bool) -> None:
        how = describe_exit(tree.root.wait())
        for rank in ranks:
            if rank not in self._channels:
                reason = f"did not start: the launcher {how}" if is_launcher else how
                self._report(rank, Outcome(Verdict.CRASH, reason=reason))

    def _accept(self, layout: Layout, set_up: SetUp) -> None:
        with contextlib.suppress(OSError):
            for _ in layout.local_ranks:
                channel = Connection(self._listener.accept()[0].detach())
                _in_background(self._read, channel, set_up)

    def _read(self, channel: Connection, set_up: SetUp) -> None:
        try:
            rank, process_id = channel.recv()
            self._processes[rank] = psutil.Process(process_id)
        except (EOFError, OSError, psutil.Error):
            return  # `_watch` reports it
        self._channels[rank] = channel
        self.send(rank, set_up)
        while True:
            try:
                message = channel.recv()
            except (EOFError, OSError):
                break
            except Exception as error:
                reason = f"sent a value that the worker cannot unpickle: {error}"
                message = Outcome(Verdict.FAIL, reason=reason, is_error=True)
            if isinstance(message, Facts):
                self._record(message.values)
            else:
                self._report(rank, message)
        tree = dict(self._trees).get(rank)
        reason = describe_exit(tree.root.wait()) if tree else "died"
        self._report(rank, Outcome(Verdict.CRASH, reason=reason))


def _in_background(target: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments, daemon=True).start()
