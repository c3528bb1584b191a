import pytest

from accel_testkit.mutants import Mutant, run_mutants


@pytest.mark.parametrize(
    ("fault", "device", "status", "text"),
    [
        ("seen", "cpu", 0, "test_toy.py::test_catches (fail)"),
        ("unseen", "cpu", 1, "SURVIVED"),
        ("seen", "nonsense", 1, "NOT RUN"),
    ],
)
def test_only_a_failed_case_catches_a_mutant(toy, capsys, fault, device, status, text):
    toy.write("def test_catches(): assert os.getenv('FAULT') != 'seen'")
    mutant = Mutant(fault, [str(toy.command), "--device", device], {"FAULT": fault})
    assert run_mutants("Toy", [mutant]) == status
    assert text in capsys.readouterr().out


@pytest.mark.parametrize(("fault", "text"), [("seen", "test_catches"), ("unseen", "SURVIVED")])
def test_a_failure_that_the_control_has_too_is_no_catch(toy, capsys, fault, text):
    toy.write(
        "def test_broken(): assert 0\ndef test_catches(run): assert run.options['fault'] != 'seen'",
        '("npu", "cpu"), options=[Option("--fault", "")]',
    )
    control = [str(toy.command), "--device", "cpu"]
    run_mutants("Toy", [Mutant(fault, [*control, "--fault", fault], control=control)])
    assert text in capsys.readouterr().out
