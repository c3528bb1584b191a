"""The program of each rank: connect to the node's worker, and do what it requests."""

from __future__ import annotations

import faulthandler
import importlib.util
import os
import pickle
import pkgutil
import random
import select
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import pytest

from accel_testkit.context import RUN_VARIABLE
from accel_testkit.node.launchers import find_launch
from accel_testkit.outcomes import Fallback, unsupported
from accel_testkit.ranks.messages import Call, Outcome, SetUp, socket_address, stack_file
from accel_testkit.ranks.rank import Rank
from accel_testkit.results import Verdict
from accel_testkit.workers.protocol import DUMP_STACKS


def main() -> None:
    """The arguments are the number of ranks on a node, and then the folder of each node."""
    faulthandler.enable()
    launch = find_launch(os.environ)
    number = launch.rank.index if launch else int(os.environ["RANK"])
    ranks_per_node, *folders = sys.argv[1:]
    folder = folders[number // int(ranks_per_node)]
    stacks = os.open(stack_file(folder, number), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.register(DUMP_STACKS, stacks)
    with socket.socket(socket.AF_UNIX) as connection, socket_address(folder) as address:
        connection.connect(address)
        channel = Connection(connection.detach())
    threading.Thread(target=_exit_with_worker, args=[os.dup(channel.fileno())], daemon=True).start()
    channel.send((number, os.getpid()))
    _serve(channel, number)


def _exit_with_worker(descriptor: int) -> None:
    """A rank that another node's mpiexec started is no descendant of its worker."""
    hang_up = select.poll()
    hang_up.register(descriptor, select.POLLHUP)
    hang_up.poll()
    os._exit(1)


def _serve(channel: Connection, number: int) -> None:
    request: SetUp = channel.recv()
    os.environ[RUN_VARIABLE] = request.run
    rank_class = pkgutil.resolve_name(request.rank_class)
    rank: Rank = rank_class(channel, number, request.size, request.ranks_per_node)
    _answer(channel, rank.set_up)
    while isinstance(call := channel.recv(), Call):
        _answer(channel, partial(_run_case, rank, call))
    _answer(channel, rank.tear_down)


def _answer(channel: Connection, action: Callable[[], Any]) -> None:
    try:
        channel.send(Outcome(Verdict.PASS, action()))
    except Fallback as fallback:
        channel.send(Outcome(Verdict.FALLBACK, reason=str(fallback)))
    except pytest.skip.Exception as skip:
        channel.send(Outcome(Verdict.UNSUPPORTED, reason=str(skip)))
    except (Exception, pytest.fail.Exception) as error:
        is_error = not isinstance(error, AssertionError)
        kind = f"{type(error).__name__}: " if is_error else ""
        line = traceback.extract_tb(error.__traceback__)[-1].line
        reason = f"{kind}{str(error) or line}"
        channel.send(Outcome(Verdict.FAIL, None, reason, traceback.format_exc(), is_error))


def _run_case(rank: Rank, call: Call) -> Any:
    function = getattr(_import(call.module, call.path), call.function)
    arguments = pickle.loads(call.arguments)
    rank.seed = call.seed
    random.seed(call.seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(call.seed)
    rank.before_case()
    try:
        value = function(rank, **arguments)
    except rank.unsupported_errors as error:
        unsupported(str(error))
    rank.after_case()
    return value


def _import(name: str, path: str) -> ModuleType:
    """By its path, since pytest's name for a file of cases need not be importable."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        assert spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
