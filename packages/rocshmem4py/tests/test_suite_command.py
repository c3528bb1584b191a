"""What rocshmem4py-tests says when it cannot give a pass."""

import json

import pytest
from jobs import run
from variants import copy_package

from rocshmem4py._transports import library_path

ON_CPU = ["--device", "cpu"]


@pytest.fixture
def suite(tmp_path):
    def run_suite(*arguments, **variables):
        command = ["rocshmem4py-tests", "--out", tmp_path, *arguments]
        result = run(command, **{"ROCSHMEM4PY_TRANSPORT": "auto", **variables})
        results = tmp_path / "results.json"
        result.cases = json.loads(results.read_text())["cases"] if results.exists() else []
        return result

    return run_suite


@pytest.mark.skipif(library_path("rocshmem").exists(), reason="this build has the GPU transport")
def test_rocm_node_without_the_transport_is_an_error(suite):
    result = suite(ROCM_PATH="/opt/rocm")
    assert (result.returncode, result.cases) == (3, [])
    assert "built without the rocshmem transport" in result.stderr


def test_host_transport_cannot_stand_for_the_gpu(suite):
    result = suite("--device", "rocm", ROCSHMEM4PY_TRANSPORT="shm")
    assert result.returncode == 2
    assert "--device rocm has no transport 'shm'" in result.stderr


def test_missing_mpi_is_reported_and_is_an_error_if_named(suite):
    broken = {"ROCSHMEM4PY_MPIEXEC": "no-such-mpiexec"}
    result = suite(*ON_CPU, "--level", "quick", "-k", "test_job", **broken)
    assert [case["verdict"] for case in result.cases] == ["pass", "unsupported", "unsupported"]
    assert "no-such-mpiexec" in result.cases[1]["reason"]
    assert suite(*ON_CPU, "--transport", "mpi", **broken).returncode == 3


def test_failure_crash_and_hang_cost_one_case_each(suite, tmp_path):
    environment = copy_package(tmp_path)
    (tmp_path / "rocshmem4py/cases/test_planted.py").write_text("""
import os, time
import rocshmem4py

def test_fails(pe):
    assert pe.rank == 0, "planted"
    rocshmem4py.rocshmem_barrier_all()

def test_crashes(pe):
    if pe.rank == 1:
        os.abort()
    rocshmem4py.rocshmem_barrier_all()

def test_passes(pe):
    assert pe.gather(pe.rank) == [0, 1]

def test_hangs(pe):
    time.sleep(600)
""")
    selection = [*ON_CPU, "--transport", "shm", "--level", "quick", "-k"]
    failed, crashed, passed = suite(*selection, "planted and not hangs", **environment).cases
    assert (failed["verdict"], failed["reason"]) == ("fail", "PE 1: planted")
    assert crashed["verdict"] == "crash"
    assert "in test_crashes" in crashed["log"]
    assert passed["verdict"] == "pass"
    (hung,) = suite(*selection, "test_hangs", "--timeout", "2", **environment).cases
    assert hung["verdict"] == "hang"
