"""The program of each PE: join the job, then run the cases that the worker orders."""

import faulthandler
import importlib
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import rocshmem4py

from .messages import Failure, Finished, Order, socket_address
from .pe import PE


def _libraries() -> dict[str, Any]:
    if rocshmem4py.transport() != "rocshmem":
        return {}
    return {
        "versions": {"rocshmem": rocshmem4py.__rocshmem_version__},
        "simulated": b"/libamdhip64." not in Path("/proc/self/maps").read_bytes(),
    }


def _run(order: Order, channel: Connection) -> Finished | Failure:
    # The worker's own stack would only show that it is waiting for the PEs.
    faulthandler.dump_traceback_later(order.timeout / 2)
    try:
        pe = PE(channel, order.seed, order.effort)
        getattr(importlib.import_module(order.module), order.function)(pe, **order.arguments)
        pe.free_all()
    except Exception as error:
        if isinstance(error, rocshmem4py.PeerError):
            raise  # the case has crashed, on another PE
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        line = traceback.extract_tb(error.__traceback__)[-1].line
        return Failure(f"{kind}{str(error) or line}", traceback.format_exc())
    finally:
        faulthandler.cancel_dump_traceback_later()
    return Finished()


def main() -> None:
    faulthandler.enable()
    with rocshmem4py.job() as job:
        with socket.socket(socket.AF_UNIX) as connection, socket_address(sys.argv[1]) as address:
            connection.connect(address)
            channel = Connection(connection.detach())
        channel.send((job.my_pe, _libraries()))
        while order := channel.recv():
            channel.send(_run(order, channel))
