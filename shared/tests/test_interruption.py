import signal
import time

import psutil
import pytest

BLOCKING_CASES = """
    import subprocess
    def test_passes(): assert 1
    def test_blocks():
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open("pids.tmp", "w") as file: print(os.getpid(), child.pid, file=file)
        os.rename("pids.tmp", "pids")
        time.sleep(600)
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGUSR1, 138), (signal.SIGKILL, -9)],
)
def test_a_stopped_run_keeps_its_results_and_leaves_no_process(toy, number, status):
    toy.write(BLOCKING_CASES)
    (scratch := toy.folder / "tmp").mkdir()
    process = toy.start(TMPDIR=str(scratch))
    wait_until(lambda: (toy.folder / "pids").exists() and toy.verdicts)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == status
    assert toy.verdicts == {"passes": "pass"}
    assert not toy.results["complete"]
    for pid in (toy.folder / "pids").read_text().split():
        wait_until(lambda pid=pid: is_gone(int(pid)))
    wait_until(lambda: not any(scratch.iterdir()))


def test_a_case_that_a_scheduler_ends_is_no_crash(toy):
    toy.write(BLOCKING_CASES)
    process = toy.start()
    wait_until((toy.folder / "pids").exists)
    psutil.Process(int((toy.folder / "pids").read_text().split()[0])).terminate()
    time.sleep(0.3)
    process.terminate()
    process.communicate(timeout=60)
    assert (process.returncode, toy.verdicts) == (143, {"passes": "pass"})


def test_two_runs_do_not_share_a_folder(toy):
    toy.write(BLOCKING_CASES)
    process = toy.start()
    wait_until((toy.folder / "pids").exists)
    status = toy.run()
    process.terminate()
    process.communicate(timeout=60)
    assert (status, "another run is writing" in toy.output) == (2, True)
