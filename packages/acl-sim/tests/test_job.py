"""Several processes under one `acl-sim run`: shared cards, HCCL, and --check across ranks."""

import subprocess
import sys

import pytest

HOLD_A_CARD = """if True:
    import ctypes, sys
    runtime, block = ctypes.CDLL("libascendcl.so"), ctypes.c_void_p()
    runtime.aclrtSetDevice(0)
    print(runtime.aclrtMalloc(ctypes.byref(block), ctypes.c_size_t(48 << 20), 0), flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def seen(simulator):
    options = ["--cards", "3", "--check", "--patience", "1"]
    return simulator.outcome("jobs.py", *options, TASK_QUEUE_ENABLE="1")


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        (
            "sound_collectives",
            [[[54] * 7, [n for n in (1, 2, 3) for _ in range(rank + 1)]] for rank in range(3)],
        ),
        ("only_one_rank_reads", [[3] * 4, None]),
        ("a_slow_rank", [[6] * 4] * 2),
        ("ranks_join_at_once", [[6] * 20] * 3),
        ("memory_is_shared", [[1024, False], [1024, True]]),
        ("a_tensor_and_an_event_are_passed", [[1, 3, 5, 7]] * 2),
        ("an_expandable_tensor_is_passed", [[1, 3, 5, 7]] * 2),
    ],
)
def test_a_correct_program_gets_its_values_and_no_finding(seen, scenario, expected):
    assert seen[scenario] == {"ranks": expected, "findings": []}


@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("a_forgotten_wait", "race", "call wait() on the work that HcclAllReduce returned"),
        ("a_buffer_changed_under_a_send", "race", "read by HcclSend at"),
        ("sizes_differ", "collective mismatch", "is at HcclAllReduce of 5 float32"),
        ("orders_differ", "collective mismatch", "is at HcclBroadcast of 4 float32, root 0"),
        ("both_send_first", "deadlock", "rank 0 of 2 waits for rank 1"),
        ("both_send_first", "deadlock", "rank 1 of 2 waits for rank 0"),
    ],
)
def test_check_names_a_fault_between_ranks(seen, scenario, kind, words):
    first = seen[scenario]["findings"][0]
    assert first["kind"] == kind
    assert words in first["text"]
    assert all("jobs.py:" in party["frames"][0] for party in first["parties"])


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("a_refused_reduction", "refuses op prod here; it takes: sum max min"),
        ("sizes_differ", "the ranks disagree"),
        ("both_send_first", "a wait can never end"),
        ("a_rank_is_killed", "the process of rank 2"),
    ],
)
def test_every_rank_gets_the_error(seen, scenario, words):
    for error in seen[scenario]["ranks"][:2]:
        assert words in error


def test_two_jobs_do_not_meet_but_the_processes_of_one_do(simulator):
    run = [sys.executable, "-m", "acl_sim", "run", "--memory", "64M", "--"]
    holder = [sys.executable, "-c", HOLD_A_CARD]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*run, *holder], **pipes) as first:
        assert first.stdout.readline() == "0\n"
        assert subprocess.run([*run, *holder], input="", capture_output=True).stdout == b"0\n"
    two_at_once = f"""if True:
        import subprocess
        with subprocess.Popen({holder}, stdin=-1, stdout=-1) as first:
            first.stdout.readline()
            subprocess.run({holder}, input="")
            first.kill()
        subprocess.run({holder}, input="")
    """
    assert simulator.python(two_at_once, "--memory", "64M").stdout.split() == ["207001", "0"]
