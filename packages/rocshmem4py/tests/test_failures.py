"""Jobs in which a PE dies, leaves, disagrees or is interrupted."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest
from jobs import TIMEOUT_SECONDS, job, launcher, python, run, started


def test_mismatches_raise_on_every_pe_and_the_job_goes_on(transport):
    source = """
        a, b = shmem.rocshmem_malloc(64), shmem.rocshmem_malloc(64)
        attempt(shmem.rocshmem_malloc, 8 + me)
        attempt(shmem.rocshmem_free, (a, b)[me])
        attempt(shmem.rocshmem_broadcastmem, 0, a, b, 8, me)
        attempt(shmem.rocshmem_alltoallmem, 0, a, b, 4 + me)
        attempt(shmem.rocshmem_team_split_strided, 0, 0, 1, 2 - me)
        attempt((shmem.rocshmem_barrier_all, shmem.rocshmem_finalize)[me])
        shmem.rocshmem_finalize()
    """
    wanted = [
        "size in an allocation: PE 0 passed 8, and PE 1 passed 9",
        "address in a free: PE 0 passed offset 0 of allocation 1, and PE 1 passed offset 0 of "
        "allocation 2",
        "root in a broadcast: PE 0 passed 0, and PE 1 passed 1",
        "size in an alltoall: PE 0 passed 4, and PE 1 passed 5",
        "team split: PE 0 passed start 0, stride 1 and size 2, and its teammate PE 1 passed "
        "start 0, stride 1 and size 1",
        "collectives: PE 0 is in a barrier, and PE 1 in finalize",
    ]
    assert job(2, source, transport) == sorted(f"MismatchError: mismatched {x}" for x in wanted * 2)


WAITS = {
    "barrier": "shmem.rocshmem_barrier_all()",
    "wait_until": "shmem.rocshmem_int_wait_until(word, shmem.ROCSHMEM_CMP_EQ, 1)",
    "spinning": "while True: shmem.rocshmem_int_atomic_fetch(word, 0)",
}


@pytest.mark.parametrize("wait", WAITS)
def test_death_is_named_by_the_others(wait):
    """With no launcher to end them."""
    source = f"""
        word = shmem.rocshmem_calloc(1, 4)
        if me == 1:
            say(time.monotonic())
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            {WAITS[wait]}
        except shmem.PeerError as error:
            say(time.monotonic(), error)
    """
    shared = {"WORLD_SIZE": "3", "ROCSHMEM4PY_JOB": f"{os.getpid()}-{wait}"}
    with (
        started(python(source), RANK="0", **shared) as first,
        started(python(source), RANK="1", **shared) as victim,
        started(python(source), RANK="2", **shared) as last,
    ):
        death = float(victim.communicate(timeout=TIMEOUT_SECONDS)[0])
        for survivor in (first, last):
            moment, _, message = survivor.communicate(timeout=TIMEOUT_SECONDS)[0].partition(" ")
            assert message.startswith("PE 1 died")
            assert float(moment) - death < 5


def test_death_ends_the_job(transport):
    source = """
        shmem.rocshmem_barrier_all()
        if me == 1:
            say(time.monotonic())
            os.kill(os.getpid(), signal.SIGKILL)
        shmem.rocshmem_barrier_all()
    """
    result = run(launcher(3, transport) + python(source))
    assert time.monotonic() - float(result.stdout.split()[0]) < 5
    assert result.returncode == 128 + signal.SIGKILL
    assert {"shm": "PE 1 was killed by signal 9", "mpi": "rank 1 "}[transport] in result.stderr


@pytest.mark.parametrize(
    ("departure", "text"),
    [
        ("1 / 0", "PE 1 left the job after an exception"),
        ("sys.exit()", "PE 1 exited without calling rocshmem_finalize"),
    ],
)
def test_departure_is_named(transport, departure, text):
    source = f"""
        if me == 1:
            {departure}
        attempt(shmem.rocshmem_barrier_all)
    """
    assert f"PeerError: {text}" in run(launcher(2, transport) + python(source)).stdout


def test_exception_in_with_blocks_starts_no_collective():
    source = """
        with shmem.job() as job, shmem.SymmetricBuffer(8) as word:
            if job.my_pe == 1:
                raise KeyError("mine")
            attempt(shmem.rocshmem_int_wait_until, word, shmem.ROCSHMEM_CMP_EQ, 1)
    """
    result = run(launcher(2) + python(source, join=False))
    assert "PeerError: PE 1 left the job after an exception" in result.stdout
    assert "KeyError: 'mine'" in result.stderr


def test_waiting_daemon_thread_does_not_abort_the_exit():
    source = """
        with shmem.job():
            arguments = (shmem.rocshmem_calloc(1, 4), shmem.ROCSHMEM_CMP_EQ, 1)
            wait = shmem.rocshmem_int_wait_until
            threading.Thread(target=wait, args=arguments, daemon=True).start()
            time.sleep(0.1)
            raise KeyError("mine")
    """
    assert run(python(source, join=False)).returncode == 1


def test_all_may_exit_without_finalize(transport):
    assert job(2, "shmem.rocshmem_malloc(8); say(me)", transport) == ["0", "1"]


def test_global_exit(transport):
    source = "shmem.rocshmem_global_exit(7) if me else time.sleep(600)"
    assert run(launcher(2, transport) + python(source)).returncode == 7


def test_waits_release_the_gil_and_honour_ctrl_c(transport):
    """The signal comes from a thread that can only run if the GIL is free."""
    source = """
        def interrupt(call, *arguments):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            attempt(call, *arguments)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        word = shmem.rocshmem_calloc(1, 4)
        if me == 0:
            interrupt(shmem.rocshmem_int_wait_until, word, shmem.ROCSHMEM_CMP_EQ, 1)
            say("still in the job:", shmem.rocshmem_int_atomic_fetch(word, 1))
            interrupt(shmem.rocshmem_barrier_all)
        else:
            attempt(shmem.rocshmem_int_wait_until, word, shmem.ROCSHMEM_CMP_EQ, 1)
    """
    *interrupts, loss, resumed = job(2, source, transport)
    assert interrupts == ["KeyboardInterrupt: "] * 2
    assert loss.startswith("PeerError: PE 0 was interrupted")
    assert resumed == "still in the job: 0"


def test_threads_share_a_counter(transport):
    source = """
        def draw():
            for _ in range(100):
                tickets.append(shmem.rocshmem_long_atomic_fetch_inc(word, 0))
                shmem.rocshmem_quiet()

        word, tickets = shmem.rocshmem_calloc(1, 8), []
        threads = [threading.Thread(target=draw) for _ in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        shmem.rocshmem_finalize()
        say(*tickets)
    """
    assert sorted(map(int, " ".join(job(2, source, transport)).split())) == list(range(600))


def test_operations_complete_while_the_target_holds_the_gil(transport):
    """PE 0 never leaves one C call until the PE that works on it has finished."""
    source = """
        import ctypes
        word = shmem.rocshmem_calloc(1, 8)
        if me == 0:
            signal.signal(signal.SIGUSR1, lambda *_: None)
            shmem.rocshmem_long_atomic_set(word, os.getpid(), 1)
            shmem.rocshmem_quiet()
            ctypes.PyDLL(None).pause()
            say(shmem.rocshmem_long_atomic_fetch(word, 0))
            shmem.rocshmem_long_atomic_set(word, 0, 1)
        else:
            target = shmem.rocshmem_long_wait_until(word, shmem.ROCSHMEM_CMP_NE, 0)
            time.sleep(0.1)
            for _ in range(20):
                shmem.rocshmem_long_atomic_fetch_inc(word, 0)
            shmem.rocshmem_quiet()
            while shmem.rocshmem_long_atomic_fetch(word, 1):
                os.kill(target, signal.SIGUSR1)
                time.sleep(0.01)
        shmem.rocshmem_finalize()
    """
    assert job(2, source, transport, ROCSHMEM4PY_MPI_SHARED="0") == ["20"]


def test_mpi_heap_is_cleared_and_outlasts_the_job():
    source = """
        word = shmem.rocshmem_calloc(1, 8)
        array = shmem.SymmetricBuffer(8, ptr=word, own_data=False).numpy("int64")
        shmem.rocshmem_long_atomic_add(array, 7, 1 - me)
        shmem.rocshmem_finalize()
        say(array[0])
    """
    assert job(2, source, "mpi") == ["7", "7"]


def test_forked_child_is_no_pe():
    source = """
        if os.fork() == 0:
            attempt(shmem.rocshmem_barrier_all)
            sys.exit()
        os.wait()
        shmem.rocshmem_finalize()
    """
    wanted = "StateError: this process is a forked child of a PE, not a PE itself"
    assert job(2, source) == [wanted] * 2


def shared_files(process):
    paths = {mapping.path for mapping in process.memory_maps()}
    return {path for path in paths if path.startswith("/dev/shm/")}


def test_sigkill_of_the_launcher_leaves_nothing(transport):
    source = "shmem.rocshmem_barrier_all(); say(os.getpid()); time.sleep(600)"
    with started(launcher(2, transport) + python(source)) as process:
        pes = [psutil.Process(int(process.stdout.readline())) for _ in range(2)]
        files = set.union(*map(shared_files, pes))
        process.kill()
        deadline = time.monotonic() + 30
        while any(pe.is_running() and pe.status() != psutil.STATUS_ZOMBIE for pe in pes):
            assert time.monotonic() < deadline, "a PE outlived its launcher"
            time.sleep(0.02)
    assert not [path for path in files if Path(path).exists()]


def test_segment_is_private(alone):
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    (segment,) = [link for link in links if "memfd:rocshmem4py" in os.readlink(link)]
    assert segment.stat().st_mode & 0o077 == 0
    assert not os.get_inheritable(int(segment.name))
