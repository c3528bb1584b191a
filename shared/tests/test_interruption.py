import signal
import time

import psutil
import pytest

BLOCKING_CASES = """
    import subprocess
    def test_passes(): assert 1
    def test_blocks():
        child = subprocess.Popen(["sleep", "600"], start_new_session={escapes})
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
    ("number", "escapes", "status"),
    [(signal.SIGINT, True, 130), (signal.SIGTERM, True, 143), (signal.SIGKILL, False, -9)],
)
def test_a_stopped_run_keeps_its_results_and_leaves_no_process(toy, number, escapes, status):
    toy.write(BLOCKING_CASES.format(escapes=escapes))
    process = toy.start()
    wait_until(lambda: (toy.folder / "pids").exists() and toy.verdicts)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == status
    assert toy.verdicts == {"passes": "pass"}
    assert not toy.results["complete"]
    for pid in (toy.folder / "pids").read_text().split():
        wait_until(lambda pid=pid: is_gone(int(pid)))
