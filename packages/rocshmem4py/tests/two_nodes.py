"""Runs the suite across two network namespaces, joined by a virtual cable, under each launcher.

It needs unshare, nsenter, ip, Open MPI and unprivileged user namespaces. The `mpi` transport's data
crosses the cable. On the stand-in only the start of the job and the verdicts do.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from variants import StandIn

from rocshmem4py._mpiexec import mpiexec_command, mpiexec_defaults

# Each is a node's name too. They exist only inside the namespaces.
ADDRESSES = ("192.0.2.1", "192.0.2.2")
INSIDE = "ROCSHMEM4PY_TWO_NODES"
# mpiexec runs this in place of ssh, with the host and then a command line.
REMOTE_SHELL = '#!/bin/sh\nshift\nexec env -i PATH="$PATH" HOME="$HOME" {enter} sh -c "$*"\n'
OVER_TCP = ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "osc", "^ucx"]
# The launcher, and the stand-in's backend or else the mpi transport.
RUNS = [
    ("srun's variables", "mpi"),
    ("mpiexec", "mpi"),
    ("torchrun", "mpi"),
    ("torchrun", "gda"),
    ("mpiexec", "ro"),
    ("srun's variables", "no NIC"),
]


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


def mpiexec_across(prefixes, folder):
    shell = folder / "remote-shell"
    shell.write_text(REMOTE_SHELL.format(enter=shlex.join(prefixes[1])))
    shell.chmod(0o755)
    return [*mpiexec_command(), "--prtemca", "plm_ssh_agent", str(shell)]


def launchers(prefixes, mpiexec):
    """For each launcher, the commands that together start a program once on each node."""
    slurm = ["env", "SLURM_STEP_NUM_TASKS=2", "SLURM_STEP_TASKS_PER_NODE=1(x2)"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nnodes=2"]
    torchrun += [f"--master-addr={ADDRESSES[0]}"]
    settings = [f"{name}={value}" for name, value in mpiexec_defaults(on_one_node=False).items()]
    options = ["-x", "ROCSHMEM4PY_MPIEXEC", "-host", ",".join(ADDRESSES)]
    return {
        "srun's variables": [
            [*prefix, *slurm, f"SLURM_PROCID={node}", f"SLURM_NODEID={node}"]
            for node, prefix in enumerate(prefixes)
        ],
        "mpiexec": [["env", *settings, *mpiexec, *options]],
        "torchrun": [
            [*prefix, *torchrun, f"--node-rank={node}"] for node, prefix in enumerate(prefixes)
        ],
    }


def suite_command(target, stand_in, out):
    if target == "mpi":
        command = ["rocshmem4py-tests", "--device", "cpu", "--transport", "mpi"]
    else:
        setting = "STAND_IN_NICS=0" if target == "no NIC" else f"ROCSHMEM_BACKEND={target}"
        command = ["env", *(f"{name}={value}" for name, value in stand_in.items()), setting]
        command += ["rocshmem4py-tests", "--device", "rocm"]
    return [*command, "--level", "quick", "--out", out, "-k", "nodes"]


def run_on_nodes(folder, prefixes):
    stand_in = StandIn(folder).environment
    summary = []
    for number, (launcher, target) in enumerate(RUNS):
        if sys.argv[1:] and target not in sys.argv[1:]:
            continue
        mpiexec = mpiexec_across(prefixes, folder) + (OVER_TCP if target == "mpi" else [])
        os.environ["ROCSHMEM4PY_MPIEXEC"] = shlex.join(mpiexec)
        out, before = folder / f"run-{number}", bytes_on_cable()
        command = suite_command(target, stand_in, out)
        starts = launchers(prefixes, mpiexec)[launcher]
        processes = [subprocess.Popen([*start, *command]) for start in starts]
        statuses = [process.wait() for process in processes]
        if any(statuses):
            return f"{target} under {launcher} ended with the statuses {statuses}"
        cases = json.loads((out / "rank-1/results.json").read_text())["cases"]
        hosts = [case["facts"]["job"]["hosts"] for case in cases if "job" in case.get("facts", {})]
        if hosts != [len(ADDRESSES)]:
            return f"{target} under {launcher} did not have PEs on both nodes"
        passed = sum(case["verdict"] == "pass" for case in cases)
        summary.append(
            f"{target} under {launcher}: {passed} of {len(cases)} cases passed, "
            f"and node 0 received {bytes_on_cable() - before} bytes"
        )
    print(*summary, sep="\n")
    return 0


def main():
    if INSIDE not in os.environ:
        isolated = ["unshare", "--map-root-user", "--net", "--uts", sys.executable, *sys.argv]
        variables = {**os.environ, INSIDE: "1", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
        return subprocess.run(isolated, env=variables).returncode
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return run_on_nodes(folder, connect_nodes(stack))


if __name__ == "__main__":
    sys.exit(main())
