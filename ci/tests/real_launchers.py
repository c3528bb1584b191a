"""A fleet of simulated nodes under a real Slurm and a real torchrun. `nox -s fleet` runs this.

ci/private-slurm says what Slurm needs.
"""

import json
import shlex
import subprocess

from ci.packages import ROOT

QUALIFY = (
    "accel-testkit qualify --suites card-health-tests,npu-collective-tests --level quick"
    " -k 'whole_products or links'"
)


def node_script(folder, name):
    """Card 1 of the node n1 is faulty."""
    script = folder / "node.sh"
    script.write_text(f"""
        export ACCEL_NODE_NAME={name}
        [ "$ACCEL_NODE_NAME" = n1 ] && fault="--fault flipped-bit --fault-card 1"
        exec acl-sim run --cards 2 $fault -- {QUALIFY} --out {shlex.quote(str(folder))}/out "$@"
    """)
    return ["sh", str(script)]


def assert_only_that_card_is_blamed(folder, nodes):
    report = json.loads((folder / "out/results.json").read_text())
    objections = [
        each for each in report["grounds"] if each["rule"] not in ("simulated", "filtered")
    ]
    assert objections
    assert all(each["subjects"] == [{"node": "n1", "card": 1}] for each in objections)
    assert [node["name"] for node in report["nodes"]] == nodes
    assert (folder / "out/drain.txt").read_text() == "n1\n"
    return report


def test_under_slurm_the_list_drains_the_bad_node(tmp_path):
    node = shlex.join(node_script(tmp_path, "$SLURMD_NODENAME"))
    job = f"""
        srun --nodes 3 --ntasks-per-node 1 {node}; echo "status $?"
        xargs -I NODE scontrol update nodename=NODE state=drain reason=qualify < out/drain.txt
        sinfo --noheader --states drain --format 'drained %N'
    """
    command = [ROOT / "ci/private-slurm", "sh", "-c", job]
    output = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout
    assert output.splitlines()[-2:] == ["status 1", "drained n1"], output
    report = assert_only_that_card_is_blamed(tmp_path, ["n0", "n1", "n2"])
    assert {case["node"] for case in report["cases"] if case["nodes"] == 3} == {"n0", "n1", "n2"}


def test_under_torchrun_with_two_ranks_on_each_node(tmp_path):
    # torchrun's own store listens on every address, so it gets a network of its own.
    torchrun = (
        "TORCH_DEVICE_BACKEND_AUTOLOAD=0 python -m torch.distributed.run --nnodes 2"
        " --nproc-per-node 2 --master-addr 127.0.0.1 --no-python"
    )
    node = shlex.join([*node_script(tmp_path, "n$GROUP_RANK"), "--exit-zero"])
    job = f"ip link set lo up; for rank in 0 1; do {torchrun} --node-rank $rank {node} & done; wait"
    subprocess.run(["unshare", "--net", "sh", "-c", job], check=True)
    assert_only_that_card_is_blamed(tmp_path, ["n0", "n1"])
