"""`accel-testkit check`, the doctor and the cluster's files, on simulated nodes."""

import json
import os
import shutil
import string
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from accel_testkit.command.tools import build_parser
from accel_testkit.node.doctor import examine
from accel_testkit.node.health.reader import read_cards
from accel_testkit.node.health.rules import findings_of, findings_of_growth
from acl_sim import activate

CLUSTER = Path(__file__).parents[3] / "cluster"
ALARM = {"cards": "2", "fault": "card-alarm", "fault_card": "1"}


@pytest.fixture
def simulate(monkeypatch):
    plain = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def simulate(**settings):
        for name, value in activate(plain, settings).items():
            monkeypatch.setenv(name, value)

    return simulate


def summary(findings):
    return [(each.card, each.rule) for each in findings]


@pytest.mark.parametrize(
    ("soc", "chip", "ids"),
    [
        ("910B", "Ascend 910B3", [(3, 0), (4, 0)]),
        ("910_93", "Ascend910", [(1, 1), (2, 0)]),
        ("950", "Ascend950PR", [(3, 0), (4, 0)]),
        ("310P", "Ascend 310P3", [(4, 0), (5, 0)]),
        ("910A", "Ascend 910A", [(3, 0), (4, 0)]),
    ],
)
def test_a_healthy_container_is_well(simulate, soc, chip, ids):
    simulate(soc=soc, cards="8", given_cards="3,4")
    diagnosis, node = examine("sim"), read_cards("npu")
    assert (diagnosis.chip, diagnosis.findings, findings_of(node)) == (f"2 x {chip}", [], [])
    assert [(each.npu, each.chip) for each in diagnosis.cards] == ids
    assert diagnosis.cards == [card.address for card in node.cards]
    assert [(card.pci, card.unread) for card in node.cards] == [
        ("0000:84:00.0", {}),
        ("0000:85:00.0", {}),
    ]


def test_serial_numbers_follow_the_nodes_name(simulate, monkeypatch):
    def serials(name):
        monkeypatch.setenv("ACCEL_NODE_NAME", name)
        return [card.serial for card in read_cards("npu", readings=["identity"]).cards]

    simulate(cards="2")
    first = serials("n1")
    assert len({*first, *serials("n2")}) == 4
    assert serials("n1") == first


@pytest.mark.parametrize(
    ("soc", "fault", "rules"),
    [
        ("910B", "card-alarm", ["card-alarm"]),
        ("950", "card-alarm", ["card-alarm"]),
        ("950", "card-throttled", ["card-throttled", "card-hot"]),
        ("910_93", "card-lost-lane", ["link-degraded"]),
        ("910_93", "card-port-down", ["port-down"]),
        ("950", "card-port-down", ["port-down"]),
        ("310P", "card-narrow-pcie", ["pcie-narrow"]),
        ("910B", "card-wrong-firmware", ["firmware-mismatch"]),
        ("910B", "card-leftover-process", ["leftover-process"]),
    ],
)
def test_a_fault_is_found_on_its_card_alone(simulate, soc, fault, rules):
    simulate(soc=soc, cards="8", given_cards="2,5,6", fault=fault, fault_card="1")
    assert summary(findings_of(read_cards("npu"))) == [(1, rule) for rule in rules]


def test_a_counter_that_grows_is_found(simulate):
    simulate(cards="2", fault="card-growing-ecc", fault_card="1")
    assert summary(findings_of_growth(read_cards("npu"), read_cards("npu"))) == [(1, "ecc-grew")]


def test_a_query_that_hangs_hides_no_other_card(simulate):
    simulate(cards="2", fault="card-hung-query", fault_card="0")
    node = read_cards("npu", seconds=6)
    assert summary(findings_of(node)) == [(0, "card-unread")]
    assert node.cards[1].ecc_enabled


def test_the_doctor_names_the_card_in_alarm(simulate):
    simulate(**ALARM)
    (finding,) = examine("sim").findings
    assert (finding.card, "Alarm, code 80E01801" in finding.what) == (1, True)


@pytest.fixture
def slurm_script(tmp_path):
    """Runs a script with no PATH, as Slurm does. Returns its status and scontrol's words."""
    folder = Path(shutil.copytree(CLUSTER / "slurm", tmp_path / "accel"))
    for name, body in {
        "scontrol": f'echo "$@" >{tmp_path}/update',
        "sinfo": 'echo "$REASON"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "logger").symlink_to(shutil.which("true"))
    (tmp_path / "update").touch()

    def run(script, *settings):
        lines = [f"PATH={tmp_path}:$PATH", f"ACCEL_TESTKIT={shutil.which('accel-testkit')}"]
        with (folder / "accel-testkit.conf").open("a") as file:
            file.write("\n".join([*lines, "REASON=none", *settings]))
        node = {key: value for key, value in os.environ.items() if key.startswith(("ACL", "ACCEL"))}
        done = subprocess.run([folder / script], env={**node, "SLURMD_NODENAME": "n7"})
        return done.returncode, (tmp_path / "update").read_text()

    return run


@pytest.mark.parametrize(
    ("script", "fault", "settings", "status", "reason"),
    [
        ("health-check", "card-alarm", [], 1, "FAULTY (simulated): card 1 (NPU 1 chip 0): its"),
        ("health-check", "card-alarm", ["REASON='new fans'"], 1, ""),
        ("health-check", "card-leftover-process", ["WHOLE_NODES=yes"], 0, ""),
        ("prolog", "card-leftover-process", [], 0, ""),
        ("prolog", "card-leftover-process", ["WHOLE_NODES=yes"], 1, "FAULTY"),
        ("prolog", "card-hung-query", ["CHECK_OPTIONS='--timeout 0.5'"], 1, "UNKNOWN"),
        ("prolog", "card-hung-query", ["CHECK_OPTIONS='--timeout .5'", "DRAIN_UNKNOWN=no"], 0, ""),
        ("prolog", "card-alarm", ["CHECK_OPTIONS=--typo"], 0, ""),
    ],
)
def test_slurms_scripts(simulate, slurm_script, script, fault, settings, status, reason):
    simulate(**{**ALARM, "fault": fault})
    got_status, update = slurm_script(script, *settings)
    assert (got_status, bool(update)) == (status, bool(reason))
    if reason:
        assert update.startswith(f"update nodename=n7 state=drain reason=accel-testkit: {reason}")


@pytest.mark.parametrize(
    ("settings", "options", "status"), [({}, [], 0), (ALARM, [], 1), ({}, ["--cards", "5"], 2)]
)
def test_the_plugin_speaks_node_problem_detectors_statuses(simulate, settings, options, status):
    simulate(**settings)
    folder = CLUSTER / "node-problem-detector"
    (rule,) = json.loads((folder / "accel-monitor.json").read_text())["rules"]
    done = subprocess.run([folder / Path(rule["path"]).name, *options], capture_output=True)
    assert (done.returncode, done.stdout.count(b"\n")) == (status, 1)


def test_the_job_takes_all_cards_and_runs_a_command_that_parses():
    template = string.Template((CLUSTER / "kubernetes/qualify-job.yaml").read_text())
    pod = yaml.safe_load(template.substitute(NODE="n7", CARDS=8, IMAGE="i"))["spec"]["template"][
        "spec"
    ]
    (container,) = pod["containers"]
    arguments = build_parser().parse_args(container["args"][1:])
    assert arguments.expect_cards == int(container["resources"]["limits"]["huawei.com/Ascend910"])
    mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
    assert mounts.keys() == {each["name"] for each in pod["volumes"]}
    assert mounts["results"] == str(arguments.out)
