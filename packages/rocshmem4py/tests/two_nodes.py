"""Runs the suite's mpi transport across two network namespaces, joined by a virtual cable.

It needs unshare, nsenter, ip, Open MPI and unprivileged user namespaces. Arguments reach the suite.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from rocshmem4py._mpiexec import mpiexec_command

# Each is a node's name too. They exist only inside the namespaces.
ADDRESSES = ("192.0.2.1", "192.0.2.2")
INSIDE = "ROCSHMEM4PY_TWO_NODES"
# mpiexec runs this in place of ssh, with the host and then a command line.
REMOTE_SHELL = '#!/bin/sh\nshift\nexec {enter} sh -c "$*"\n'


def connect_nodes(stack):
    """This process is node 0. Returns the words before a command that run it on each node."""
    holder = ["unshare", "--net", "--uts", "sh", "-c", "echo; exec cat"]
    other = stack.enter_context(
        subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    )
    other.stdout.readline()
    prefixes = [[], ["nsenter", "--net", "--uts", f"--target={other.pid}"]]
    cable = f"ip link add cable type veth peer name cable netns {other.pid}"
    subprocess.run(cable.split(), check=True)
    for prefix, address in zip(prefixes, ADDRESSES, strict=True):
        steps = [f"hostname {address}", f"ip address add {address}/24 dev cable"]
        for step in (*steps, "ip link set lo up", "ip link set cable up"):
            subprocess.run([*prefix, *step.split()], check=True)
    return prefixes


def bytes_on_cable():
    rows = (line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines())
    return next(int(counts.split()[0]) for name, _, counts in rows if name.strip() == "cable")


def run_on_nodes(prefixes, folder):
    shell = folder / "remote-shell"
    shell.write_text(REMOTE_SHELL.format(enter=shlex.join(prefixes[1])))
    shell.chmod(0o755)
    mpiexec = [*mpiexec_command(), "--prtemca", "plm_ssh_agent", str(shell)]
    mpiexec += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "osc", "^ucx"]
    shared = {
        **os.environ,
        "ROCSHMEM4PY_MPIEXEC": shlex.join(mpiexec),
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_TASKS_PER_NODE": "1(x2)",
    }
    command = ["rocshmem4py-tests", "--device", "cpu", "--transport", "mpi", "--level", "quick"]
    command += ["--out", folder, "-k", "mpi-nodes", *sys.argv[1:]]
    suites = [
        subprocess.Popen(
            [*prefix, *command],
            env={**shared, "SLURM_PROCID": str(node), "SLURM_NODEID": str(node)},
        )
        for node, prefix in enumerate(prefixes)
    ]
    return max(abs(suite.wait()) for suite in suites)


def main():
    if INSIDE not in os.environ:
        isolated = ["unshare", "--map-root-user", "--net", "--uts", sys.executable, *sys.argv]
        return subprocess.run(isolated, env={**os.environ, INSIDE: "1"}).returncode
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if status := run_on_nodes(connect_nodes(stack), folder):
            return status
        cases = json.loads((folder / "rank-1/results.json").read_text())["cases"]
        print(
            f"{len(cases)} cases ran on both nodes, and node 0 received {bytes_on_cable()} bytes."
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
