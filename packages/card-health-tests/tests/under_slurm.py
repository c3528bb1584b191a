"""The shipped prolog and health check under a real Slurm. ci/private-slurm says what that needs.

n0 is healthy. n1 has a card in alarm, which the health check must find. n2 has a leftover process,
which only the prolog objects to.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from acl_sim import activate

ROOT = Path(__file__).parents[3]
NODES = {
    "n0": {},
    "n1": {"fault": "card-alarm", "fault_card": "2"},
    "n2": {"fault": "card-leftover-process", "fault_card": "1"},
}
PATIENCE = 120


def start_cluster(folder):
    scripts = Path(shutil.copytree(ROOT / "cluster/slurm", folder / "accel"))
    command = shlex.quote(str(Path(sys.executable).with_name("accel-testkit")))
    lines = [f"ACCEL_TESTKIT={command}", "WHOLE_NODES=yes"]
    lines.append(f'CHECK_OPTIONS="--metrics {folder}/$SLURMD_NODENAME.prom"')
    for node, settings in NODES.items():
        variables = activate({}, {"cards": "4", **settings})
        assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        lines.append(f'if [ "$SLURMD_NODENAME" = {node} ]; then {assignments}; fi')
    with (scripts / "accel-testkit.conf").open("a") as file:
        file.write("\n".join(lines))
    more = f"Prolog={scripts}/prolog\nHealthCheckProgram={scripts}/health-check\n"
    environment = {**os.environ, "NODES": "3", "MORE_CONF": more + "HealthCheckInterval=10"}
    inside = [ROOT / "ci/private-slurm", sys.executable, __file__, folder]
    return subprocess.run(inside, env=environment).returncode


def state_of(node):
    command = ["sinfo", "--noheader", "--nodes", node, "--format", "%T %E"]
    return subprocess.check_output(command, text=True).strip()


def wait_for(what, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"{what}: {[state_of(node) for node in NODES]}"
        time.sleep(1)


def try_cluster(folder):
    with (folder / "accel/accel-testkit.conf").open("a") as file:
        file.write(f"\nSLURM_CONF={os.environ['SLURM_CONF']}\n")
    wait_for("no health check", lambda: all((folder / f"{node}.prom").exists() for node in NODES))
    wait_for("n1 is not drained", lambda: state_of("n1").startswith("drain"))
    assert "card 2 (NPU 2 chip 0): its health is Alarm" in state_of("n1"), state_of("n1")
    assert state_of("n0") == state_of("n2") == "idle none"

    subprocess.run(["srun", "--nodelist", "n0", "true"], check=True, timeout=PATIENCE)
    job = ["sbatch", "--nodelist", "n2", "--chdir", folder, "--wrap", "touch ran"]
    subprocess.run(job, check=True)
    wait_for("n2 is not drained", lambda: state_of("n2").startswith("drained"))
    assert "card 1 (NPU 1 chip 0): it is held by process" in state_of("n2"), state_of("n2")
    assert not (folder / "ran").exists()
    assert state_of("n0") == "idle none"
    for node in NODES:
        print(node, state_of(node))


if __name__ == "__main__":
    if sys.argv[1:]:
        try_cluster(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            sys.exit(start_cluster(Path(temporary)))
