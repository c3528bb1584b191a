import pytest

from accel_testkit.mutants import Mutant, hunt


@pytest.mark.parametrize(
    ("fault", "device", "status", "text"),
    [
        ("seen", "cpu", 0, "test_toy.py::test_catches (fail)"),
        ("unseen", "cpu", 1, "SURVIVED"),
        ("seen", "nonsense", 1, "NOT RUN"),
    ],
)
def test_only_a_failed_case_catches_a_mutant(toy, capsys, fault, device, status, text):
    toy.write("def test_catches(): assert os.environ['FAULT'] != 'seen'")
    mutant = Mutant(fault, [str(toy.command), "--device", device], {"FAULT": fault})
    assert hunt("Toy", [mutant]) == status
    assert text in capsys.readouterr().out
