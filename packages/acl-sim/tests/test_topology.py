"""Which cards HCCL joins on each kind of node, and the ports that its jobs fight over."""

import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("programs") / "topology.py"
ROCE = {"HCCL_INTRA_ROCE_ENABLE": "1"}
TWO_PORTS = {"HCCL_NPU_SOCKET_PORT_RANGE": "61000,61002"}
ONE_PORT = {"HCCL_NPU_SOCKET_PORT_RANGE": "61000-61000"}


@pytest.mark.parametrize(
    ("chip", "words", "variables", "expected"),
    [
        ("910B", "group 1 2 3 4 5 6 7", {}, "joined"),
        ("910B", "group 9 2 10 1", {}, "joined"),
        ("910B", "group 7 8", {}, "EI0010: cards 7, 8 are not on the same plane"),
        ("910B", "group 0 1 8", {}, "EI0010"),
        ("910B", "group 7 8", ROCE, "joined"),
        ("910_93", "group 6 7 8", {}, "joined"),
        ("910B", "send 3 11", {}, "joined"),
        ("910B", "send 3 12", {}, "EI0010: no link joins cards 3 and 12"),
        ("910A", "group 4 6", {}, "joined"),
        ("910A", "group 3 4", {}, "cannot join cards 3, 4"),
        ("910A", "group 0 1 2", {}, "cannot join"),
        ("910B", "beside_a_job 1 2", {}, "EI0020: another process's HCCL job holds port 16666"),
        ("910B", "beside_a_job 2 3", {}, "joined"),
        ("910B", "beside_a_job 1 2", TWO_PORTS, "joined"),
        ("910B", "beside_a_job 1 2", ONE_PORT, "EI0020"),
        ("910B", "after_a_job 1 2", {}, "joined"),
    ],
)
def test_hccl_joins_only_what_the_node_links(simulator, chip, words, variables, expected):
    options = ["--soc", chip, "--cards", "8" if chip == "910A" else "16"]
    command = [sys.executable, PROGRAM, *words.split()]
    done = simulator.command("run", *options, "--", *command, **variables)
    assert expected in done.stdout, done.stderr
