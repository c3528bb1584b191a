"""A suite's cases under pytest itself, as an IDE runs them."""

import os
import subprocess
import sys

import pytest

SUITE = """
from pathlib import Path
from accel_testkit import Configuration, Option, Suite

here = Path(__file__).parent
SUITE = Suite(
    "toy", "", here / "cases", ("rocm", "cpu"), options=[Option("--colour", "")],
    configurations=lambda run: [Configuration(name, {"MODE": name}) for name in ("one", "two")],
    known=lambda run: [here / "known.txt"],
)
"""
CONFTEST = """
import os
from accel_testkit.ranks import Job, Ranks

MODE_AT_IMPORT = os.environ["MODE"]
RANKS = Ranks(lambda run: Job("accel_testkit.ranks:Rank", 2), parameter="group")
def pytest_configure(config): RANKS.register(config)
"""
CASES = """
import os, pytest
from accel_testkit import unsupported

def test_settings(configuration, run):
    assert (os.environ["MODE"], run.options["colour"]) == (configuration, os.getenv("COLOUR"))
def test_known(): assert 0, "elements differ"
@pytest.mark.level("full")
def test_slow(): assert 0
def test_lacking(group): unsupported("no such chip")
def test_ranks(group):
    answer = 6 * 7 + group.rank
    if os.getenv("STOP"): breakpoint()
    assert group.gather(answer) == [42, 43]
"""


@pytest.fixture
def run_pytest(toy):
    files = {
        "toy_suite/__init__.py": SUITE,
        "toy_suite/known.txt": "test_a.py::test_known[*]  # a defect\n  message: differ",
        "toy_suite/cases/__init__.py": "",
        "toy_suite/cases/conftest.py": CONFTEST,
        "toy_suite/cases/test_a.py": CASES,
        "toy-1.dist-info/METADATA": "Name: toy\nVersion: 1\n",
        "toy-1.dist-info/entry_points.txt": "[accel_testkit.suites]\ntoy = toy_suite:SUITE\n",
        "cases/test_own.py": "def test_own(request): assert 'seed' not in request.fixturenames",
    }
    for name, text in files.items():
        (toy.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (toy.folder / name).write_text(text)

    def run(*arguments, typed="", **variables):
        process = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *arguments],
            cwd=toy.folder,
            env={**toy.environment, "PYTHONPATH": os.fspath(toy.folder), **variables},
            input=typed,
            capture_output=True,
            text=True,
            timeout=120,
        )
        return process.stdout + process.stderr

    return run


def test_cases_run_with_their_configuration_ranks_and_known_defects(run_pytest):
    options = ["--accel-configuration=two", "--accel-options=--colour red"]
    output = run_pytest("--pyargs", "toy_suite.cases", *options, COLOUR="red")
    assert "2 passed, 1 skipped, 1 deselected, 1 xfailed" in output


def test_the_first_rank_stops_at_a_breakpoint(run_pytest):
    case = "toy_suite/cases/test_a.py::test_ranks[two]"
    output = run_pytest("-s", case, typed="p answer\nc\n", STOP="1")
    assert ("(Pdb) 42" in output, "1 passed" in output) == (True, True)


def test_a_wrong_configuration_is_refused(run_pytest):
    output = run_pytest("toy_suite/cases", "--accel-configuration=three")
    assert "there are: one, two" in output


def test_another_projects_tests_are_left_alone(run_pytest):
    assert "1 passed" in run_pytest("cases")
