"""The whole of `qualify` on simulated nodes like those that people own, healthy and sick."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

A_910B = "--soc 910B --cards 2"


@dataclass(frozen=True)
class Rehearsal:
    nodes: Sequence[str]
    """For each, the options of `acl-sim run`."""
    level: str = "quick"
    release: str = ""
    """Of torch_npu, if not that of the shared stack."""
    culprit: Mapping[str, Any] = field(default_factory=dict)
    """The one subject that a sick fleet's report may blame."""
    options: str = ""


SMALL = "small"
REHEARSALS = {
    SMALL: Rehearsal([A_910B]),
    "stock": Rehearsal(["--soc 910B --cards 8 --cann 9.1.0"], "standard", "2.10.0.post4"),
    "cann-8.5": Rehearsal([f"{A_910B} --cann 8.5.0"], release="2.10.0rc2"),
    "a2-16": Rehearsal(["--soc 910B2C --cards 16"]),
    "a3": Rehearsal(["--soc 910_93 --cards 4"]),
    "950": Rehearsal(["--soc 950 --cards 2"]),
    "310p": Rehearsal(["--soc 310P --cards 2"]),
    "one-card": Rehearsal(["--soc 910B --cards 1"]),
    "container": Rehearsal(["--soc 910B --cards 8 --given-cards 2,4"]),
    "two-nodes": Rehearsal([A_910B, A_910B]),
    "bad-card": Rehearsal(
        ["--soc 910B --cards 3 --fault flipped-bit --fault-card 2"],
        culprit={"node": "n0", "card": 2},
        options="--suites card-health-tests,npu-graph-tests,npu-collective-tests",
    ),
    "bad-link": Rehearsal(
        ["--soc 910B --cards 4 --fault hccl-bad-link --fault-card 1 --fault-peer 3"],
        culprit={"node": "n0", "link": [1, 3]},
    ),
    "bad-node": Rehearsal(
        [A_910B, A_910B, f"{A_910B} --fault flipped-bit", A_910B],
        culprit={"node": "n2"},
        options="--suites card-health-tests,npu-collective-tests",
    ),
}


def rehearse(rehearsal: Rehearsal, commands: Path, out: Path) -> list[str]:
    """What is wrong with the verdict. `commands` is the `bin` folder of an environment."""
    shutil.rmtree(out, ignore_errors=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    _metrics_file(out).unlink(missing_ok=True)
    status = _run_nodes(rehearsal, commands, out)
    report = json.loads((out / "results.json").read_text())
    rules = [objection["rule"] for objection in report["grounds"]]
    problems = [] if "simulated" in rules else ["it is not called simulated"]
    culprit = [rehearsal.culprit] if rehearsal.culprit else None
    problems += [
        objection["text"]
        for objection in report["grounds"]
        if objection["rule"] not in ("simulated", "release-defect")
        if objection["subjects"] != culprit
    ]
    expected = 1 if culprit else 4 if "release-defect" in rules else 0
    if status != expected:
        problems.append(f"its status is {status}, and not {expected}")
    if not re.search(rf"^accel_qualify_status {status}\b", _metrics_file(out).read_text(), re.M):
        problems.append("its metrics give another status")
    if not culprit and (status := _status_with_defects_accepted(report, commands, out)):
        problems.append(f"with its defects accepted, its status is {status}")
    return problems


def _metrics_file(out: Path) -> Path:
    return out.with_name(f"{out.name}.prom")


def _run_nodes(rehearsal: Rehearsal, commands: Path, out: Path) -> int:
    """Each is a process of this machine, with the variables of a task of srun."""
    count = len(rehearsal.nodes)
    qualify = [str(commands / "accel-testkit"), "qualify", "--level", rehearsal.level]
    qualify += ["--out", str(out), "--metrics", str(_metrics_file(out))]
    qualify += shlex.split(rehearsal.options)
    job = {
        "PATH": f"{commands}:{os.environ['PATH']}",
        "MASTER_ADDR": "127.0.0.1",
        "SLURM_JOB_ID": str(time.time_ns()),
        "SLURM_STEP_NUM_TASKS": str(count),
        "SLURM_STEP_TASKS_PER_NODE": f"1(x{count})",
        "SLURM_LOCALID": "0",
    }
    processes = []
    for rank, node in enumerate(rehearsal.nodes):
        own = {"SLURM_PROCID": str(rank), "SLURM_NODEID": str(rank), "ACCEL_NODE_NAME": f"n{rank}"}
        command = [str(commands / "acl-sim"), "run", *shlex.split(node), "--", *qualify]
        processes.append(subprocess.Popen(command, env={**os.environ, **job, **own}))
    return max([process.wait() for process in processes])


def _status_with_defects_accepted(report: Mapping[str, Any], commands: Path, out: Path) -> int:
    names = ",".join(each["name"] for each in report["defects"] if each["effect"] == "wrong answer")
    merge = [f"{commands}/accel-testkit", "merge", f"{out}/results.json", "--accept", names]
    accepted = out.with_name(f"{out.name}-accepted")
    return subprocess.run([*merge, "--out", accepted], capture_output=True).returncode
