"""The command line, and the building of the toolkit."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from acl_sim import SimulatorError, activate, command_prefix, is_active
from acl_sim.settings import is_checking, runtime_variables
from acl_sim.toolkit.cache import cached


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--soc", "H100"], "'H100' is not a known chip"),
        (["--cards", "0"], "--cards: '0' is not a whole number from 1 to 16"),
        (["--cards", "two"], "--cards: 'two'"),
        (["--memory", "lots"], "--memory: 'lots' is not a size"),
        (["--memory", "9999G"], "between 2 MiB and 256 GiB"),
        (["--driver", "new"], "--driver: 'new' is not a driver's version"),
        (["--no-check", "--json", "found.json"], "--json has no effect with --no-check"),
        (["--no-check", "--patience", "1"], "--patience has no effect with --no-check"),
        (["--check", "--suppress", "/nowhere"], "cannot read /nowhere"),
        (["--schedule", "fifo"], "lazy, eager, random"),
        (["--seed", "1.5"], "--seed"),
        (["--fault", "gremlins"], "`acl-sim faults` lists them"),
        (["--fault-card", "0"], "--fault-card needs --fault"),
        (["--fault", "drop-wait", "--fault-card", "1"], "there is no card 1"),
    ],
)
def test_bad_options_name_the_cause(simulator, options, cause):
    done = simulator.command("run", *options, "--", "true")
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize("options", [[], ["--no-check"]])
@pytest.mark.parametrize(
    ("command", "status"),
    [(["true"], 0), (["sh", "-c", "exit 7"], 7), (["no-such-program"], 127), (["/"], 126), ([], 2)],
)
def test_the_status_is_passed_on(simulator, options, command, status):
    assert simulator.command("run", *options, "--", *command).returncode == status


def test_arguments_reach_the_command_unchanged(simulator):
    done = simulator.command("run", "--", "printf", "[%s]", "--check", "--", "a b", "$HOME")
    assert done.stdout == "[--check][--][a b][$HOME]"


def test_a_signal_reaches_the_checked_command():
    script = "trap 'exit 9' TERM; sleep 0.5; echo ready; while :; do sleep 0.05; done"
    command = [sys.executable, "-m", "acl_sim", "run", "--check", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 9


def test_the_command_ends_with_its_launcher_and_the_launcher_as_its_command(simulator):
    assert simulator.command("run", "--", "sh", "-c", "kill $$").returncode == -signal.SIGTERM
    command = [sys.executable, "-m", "acl_sim", "run", "--", "sh", "-c", "echo; exec sleep 300"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        assert process.communicate(timeout=100)[0] == b""  # the pipe's last writer is gone


def test_a_suite_may_turn_checking_off_unless_the_user_chose_it():
    assert is_checking(activate({}))
    assert not is_checking(activate(activate({}), {"check": "0"}))
    assert is_checking(activate(activate({}, {"check": "1"}), {"check": "0"}))
    assert command_prefix(activate({}, {"check": "0"})) == ["acl-sim", "run", "--no-check", "--"]


def test_lists(simulator):
    assert "aclnnAdd(self, other, alpha, out)" in simulator.command("ops").stdout.splitlines()
    assert len(simulator.command("faults").stdout.splitlines()) >= 12


def test_a_surrounding_simulator_wins_over_defaults():
    outer = activate({}, {"cards": "2", "check": "1"})
    inner = activate(outer, {"cards": "4", "soc": "950"})
    assert is_active(inner)
    assert not is_active({})
    assert (
        " ".join(command_prefix(inner)) == "acl-sim run --soc Ascend950PR_9579 --cards 2 --check --"
    )
    assert inner["LD_LIBRARY_PATH"] == outer["LD_LIBRARY_PATH"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"PATH": "/nowhere", "CXX": ""}, "apt install g++"),
        ({"CXX": "no-such-compiler"}, "CXX names no-such-compiler"),
        ({"CXX": "false"}, "compiling libascendcl.so failed"),
        ({"ACL_SIM_CACHE": "/tmp/a:b"}, "LD_LIBRARY_PATH cannot hold"),
        ({"ACL_SIM_CACHE": os.devnull}, "set ACL_SIM_CACHE to another folder"),
    ],
)
def test_a_build_that_cannot_happen_says_why(simulator, tmp_path, variables, cause):
    done = simulator.command("run", "--", "true", **{"ACL_SIM_CACHE": str(tmp_path), **variables})
    assert done.returncode == 3
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_the_cache_builds_once_and_keeps_nothing_half_built(tmp_path, monkeypatch):
    monkeypatch.setenv("ACL_SIM_CACHE", str(tmp_path))

    def fail(folder):
        (folder / "half").touch()
        raise SimulatorError("interrupted")

    with pytest.raises(SimulatorError):
        cached("part", "key", fail)
    builds = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: cached("part", "key", builds.append), range(8)))
    assert len(builds) == len(folders) == 1
    assert not (folders.pop() / "half").exists()


@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 2)])
def test_a_damaged_cache_is_built_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("ACL_SIM_CACHE", str(tmp_path))

    def library():
        return cached("part", "key", lambda folder: (folder / "a.so").write_text("whole")) / "a.so"

    damage(library())
    assert library().read_text() == "whole"


def test_the_printed_variables_give_a_process_its_cards(simulator):
    program = (
        "import ctypes; ctypes.CDLL('libascendcl.so')"
        ".aclrtGetDeviceCount(ctypes.byref(count := ctypes.c_int())); print(count.value)"
    )
    script = simulator.command("env", "--cards", "3").stdout + 'exec "$0" -c "$1"'
    done = subprocess.run(["sh", "-c", script, sys.executable, program], capture_output=True)
    assert done.stdout == b"3\n"


@pytest.mark.parametrize("size", ["1.5G", "1.5 GiB", "1536m", "1610612736", "0.00146484375T"])
def test_sizes_mean_what_they_do_to_every_command(size):
    assert runtime_variables({"memory": size})["ACL_SIM_MEMORY_BYTES"] == str(3 * 2**29)
