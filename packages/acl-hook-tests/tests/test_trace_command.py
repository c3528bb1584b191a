"""acl-trace as a command: statuses, signals and bad input."""

import os
import signal
import subprocess

import pytest

WAITS = "allocate(1); print(flush=True); sys.stdin.read()"


@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "exit 42"], 42), (["no-such-program"], 127), (["/"], 126)]
)
def test_status_is_passed_on(tracer, command, status):
    assert tracer.run("--", *command).status == status
    assert not list(tracer.scratch.iterdir())


def start_waiting(tracer):
    process = subprocess.Popen(
        tracer.command(*tracer.program(WAITS)),
        env=tracer.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    process.stdout.readline()
    return process


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_sigterm_reaches_the_command_and_the_trace_is_written(tracer, send):
    with start_waiting(tracer) as process:
        send(process.pid, signal.SIGTERM)
        assert process.wait() == 128 + signal.SIGTERM
    assert "aclrtMalloc" in tracer.out.read_text()


def test_records_outlive_a_killed_tracer(tracer):
    with start_waiting(tracer) as process:
        os.killpg(process.pid, signal.SIGKILL)
    (folder,) = tracer.scratch.iterdir()
    assert tracer.run("--recover", folder).results("aclrtMalloc") == [0]


def test_records_outlive_a_full_disk(tracer):
    traced = tracer.python("allocate(1)", "--out", "/dev/full")
    (folder,) = tracer.scratch.iterdir()
    assert traced.status == 3
    assert "No space left" in traced.summary
    assert f"--recover {folder}" in traced.summary


def test_paths_with_spaces_and_colons_work(tracer, tmp_path):
    odd = tmp_path / "a b:c $LIB"
    odd.mkdir()
    tracer.out = odd / "my: trace.json"
    assert tracer.python("allocate(1)", TMPDIR=str(odd)).results("aclrtMalloc") == [0]


def test_own_preloads_are_kept(tracer, runtime):
    traced = tracer.run("--", "sh", "-c", "echo $LD_PRELOAD", LD_PRELOAD=str(runtime))
    assert traced.output.endswith(f"libacl_trace.so:{runtime}\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "/no/such/folder/trace.json"], "No such file or directory"),
        (["--out", "/"], "Is a directory"),
        (["--out", "/proc/trace.json"], "cannot write /proc/trace.json"),
        (["--fail", "aclrtMaloc:1"], "did you mean aclrtMalloc?"),
        (["--fail", "aclrtMalloc:0"], "N from 1"),
        (["--fail", "aclrtMalloc"], "SYMBOL:N"),
        (["--fail=aclrtMalloc:1"] * 65, "64 times at most"),
        (["--limit", "lots"], "not a size"),
        (["--limit", "99999999T"], "more than 1 EiB"),
        (["--recover", "/"], "runs no command"),
    ],
)
def test_bad_options_are_refused_before_the_command_runs(tracer, options, cause):
    traced = tracer.run(*options, "--", "echo", "ran")
    assert (traced.status, traced.output) == (2, "")
    assert cause in traced.summary


@pytest.mark.parametrize("variables", [{"CC": "no-such-cc"}, {"CC": "", "PATH": "/nowhere"}])
def test_no_compiler_says_what_to_install_and_keeps_the_old_trace(tracer, variables):
    tracer.out.write_text("old")
    traced = tracer.run("--", "/bin/true", **variables)
    assert (traced.status, tracer.out.read_text()) == (3, "old")
    assert "apt install gcc" in traced.summary
