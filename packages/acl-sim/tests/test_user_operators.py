"""Rows that users add, in plain Python."""

import pytest

ROWS_FILE = """
import numpy
import torch
from acl_sim.operators import op, sim

def pdist(self, p):
    if self.isnan().any():
        raise ValueError("no NaNs, please")
    first, second = numpy.triu_indices(len(self), 1)
    return torch.from_numpy(numpy.linalg.norm((self[first] - self[second]).numpy(), p, axis=1))

def is_small(self):
    if len(self) > 8:
        sim.refuse(f"self has {len(self)} rows in {sim.format(self)}, but {sim.chip()} takes 8")

ROWS = [op("Pdist", "self, p: float, out", pdist, dtypes={"self": ["float32"]}, rules=[is_small])]
"""
PROGRAM = """
import torch
x = torch.randn(4, 3)
on_card = x.npu()
graph = torch.npu.NPUGraph()
with torch.npu.graph(graph):
    distances = torch.pdist(on_card)
on_card.mul_(2)
graph.replay()
torch.testing.assert_close(distances.cpu(), torch.pdist(2 * x))
for bad in [x.half(), torch.ones(9, 2), x * torch.nan]:
    try:
        torch.pdist(bad.npu())
        torch.npu.synchronize()
    except RuntimeError as error:
        print(error, flush=True)
"""


def test_a_file_adds_an_operator_with_its_rules(simulator, tmp_path):
    file = tmp_path / "my rows.py"
    file.write_text(ROWS_FILE)
    done = simulator.python(PROGRAM, "--operators", file)
    assert "aclnnPdist: self is float16, but Ascend910B takes float32" in done.stdout, done.stderr
    assert "aclnnPdist: self has 9 rows in ND, but 910B takes 8" in done.stdout
    assert "my rows.py, line 8: ValueError: no NaNs, please" in done.stdout


def test_an_entry_point_adds_operators(simulator, tmp_path):
    (tmp_path / "mine.py").write_text(
        'from acl_sim.operators import op\nROWS = [op("Mine", "x, out", "x")]'
    )
    metadata = tmp_path / "mine-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[acl_sim.operators]\nmine = mine:ROWS\n")
    code = "import ctypes, torch; ctypes.CDLL('libcust_opapi.so').aclnnMineGetWorkspaceSize"
    done = simulator.python(code, PYTHONPATH=str(tmp_path))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rows = []", "it must define ROWS"),
        ("ROWS = [1 / 0]", "rows.py, line 2: ZeroDivisionError"),
        ("ROWS = [op('Abs', 'x, out', 'x')]", "aclnnAbs is modelled already; pass replaces=True"),
        ("ROWS = [op('Mine', 'x, mode: int, out', lambda x: x)]", "the body does not use mode"),
        ("ROWS = [op('Mine', 'x, out', lambda y: y)]", "takes y, which is not in the signature"),
    ],
)
def test_a_bad_file_names_its_fault(simulator, tmp_path, text, message):
    (tmp_path / "rows.py").write_text(f"from acl_sim.operators import op\n{text}\n")
    done = simulator.command("run", "--operators", tmp_path / "rows.py", "--", "true")
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr
