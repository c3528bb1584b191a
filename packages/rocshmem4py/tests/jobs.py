"""Running short programs as jobs."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager

TIMEOUT_SECONDS = 120
PRELUDE = """
import os, signal, sys, threading, time
import rocshmem4py as shmem

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

def attempt(call, *arguments):
    try:
        call(*arguments)
    except BaseException as error:
        say(f"{type(error).__name__}: {error}")
"""
JOIN = "shmem.rocshmem_init(); me, n = shmem.rocshmem_my_pe(), shmem.rocshmem_n_pes()\n"


def python(source, join=True):
    prelude = PRELUDE + JOIN if join else PRELUDE
    return [sys.executable, "-c", prelude + textwrap.dedent(source)]


def launcher(size, transport="shm"):
    return ["rocshmem4py-run", "-n", str(size), "--transport", transport]


@contextmanager
def started(command, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, **variables}, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def run(command, **variables):
    with started(command, **variables) as process:
        output = process.communicate(timeout=TIMEOUT_SECONDS)
    return subprocess.CompletedProcess(command, process.returncode, *output)


def lines(command, **variables):
    """What a job that must succeed prints, sorted."""
    result = run(command, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return sorted(result.stdout.splitlines())


def job(size, source, transport="shm", join=True, **variables):
    return lines(launcher(size, transport) + python(source, join), **variables)
