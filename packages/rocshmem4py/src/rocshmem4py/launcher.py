"""rocshmem4py-run: start N copies of a command on this node, as one job."""

import argparse
import ctypes
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ._mpiexec import mpiexec_command, mpiexec_environment
from ._settings import TRANSPORTS, requested_transport
from ._shm import MAX_PES

# After one PE fails, the others have this long to report it before they are ended.
_GRACE_SECONDS = 3.0
_FORWARDED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_WATCHED = {signal.SIGCHLD, *_FORWARDED}
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

_prctl = ctypes.CDLL(None).prctl


def _say(message: str) -> None:
    print(f"rocshmem4py-run: {message}", file=sys.stderr, flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rocshmem4py-run",
        description="Start N copies of a command on this node, as one job.",
        epilog="The exit status is that of the first PE to fail, or 128 plus its signal.",
        allow_abbrev=False,
    )
    parser.add_argument("-n", type=int, required=True, metavar="N", help="the number of PEs")
    parser.add_argument(
        "--transport",
        choices=("auto", *TRANSPORTS),
        help="sets ROCSHMEM4PY_TRANSPORT; with mpi, the job is started by mpiexec",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    return parser


def _free_port() -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", 0))
        except OSError:
            return 29500
        return int(probe.getsockname()[1])


def _start(command: Sequence[str], size: int) -> list[subprocess.Popen[bytes]]:
    launcher = os.getpid()

    def prepare_child() -> None:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if os.getppid() != launcher:
            os._exit(1)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _WATCHED)

    # These are torchrun's variables, so that torch.distributed can start too.
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(_free_port()),
        **os.environ,
        "ROCSHMEM4PY_JOB": secrets.token_hex(16),
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
    }
    return [
        subprocess.Popen(
            command,
            env={**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)},
            stdin=None if rank == 0 else subprocess.DEVNULL,
            preexec_fn=prepare_child,
        )
        for rank in range(size)
    ]


def _describe(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def _supervise(processes: list[subprocess.Popen[bytes]]) -> int:
    running = dict(enumerate(processes))
    result = 0
    deadline = float("inf")
    while running and (now := time.monotonic()) < deadline:
        received = signal.sigtimedwait(_WATCHED, min(deadline - now, 60))
        if received and received.si_signo in _FORWARDED:
            result = result or 128 + received.si_signo
            # What the terminal sends has no sender, and has reached the PEs already.
            if received.si_pid != 0:
                for process in running.values():
                    process.send_signal(received.si_signo)
        for rank, process in list(running.items()):
            if (status := process.poll()) is None:
                continue
            del running[rank]
            if status and not result:
                _say(f"PE {rank} {_describe(status)}")
                result = status if status > 0 else 128 - status
        if result:
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
    if running:
        _say("ending " + ", ".join(f"PE {rank}" for rank in running))
    return result


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def _end_descendants() -> None:
    """Orphans fall to this process, so ending its children again and again reaches them all."""
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _become_mpiexec(command: Sequence[str], size: int) -> NoReturn:
    full = [*mpiexec_command(), "-n", str(size), *command]
    os.execvpe(full[0], full, mpiexec_environment())


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        parser.error("give a command to run")
    if not 1 <= arguments.n <= MAX_PES:
        parser.error(f"-n must be from 1 to {MAX_PES}")
    if shutil.which(command[0]) is None:
        _say(f"{command[0]!r} is not a command, or is not executable")
        return 127
    if arguments.transport:
        os.environ["ROCSHMEM4PY_TRANSPORT"] = arguments.transport
    try:
        if requested_transport() == "mpi":
            _become_mpiexec(command, arguments.n)
        return _run(command, arguments.n)
    except ValueError as error:
        parser.error(str(error))
    except OSError as error:
        _say(f"cannot start the job: {error}")
        return 126


def _run(command: Sequence[str], size: int) -> int:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    try:
        return _supervise(_start(command, size))
    finally:
        _end_descendants()


if __name__ == "__main__":
    sys.exit(main())
