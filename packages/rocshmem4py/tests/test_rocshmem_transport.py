"""The GPU transport, compiled against our own declarations and run on a stand-in for rocSHMEM."""

import json
import shutil
import sysconfig

import pytest
from jobs import job, launcher, lines, python, run
from variants import NATIVE, ON_STAND_IN, STAND_IN, StandIn, compile_native

from accel_testkit.defect_scripts import signs_of
from accel_testkit.verdict.known import read_known, script_of
from rocshmem4py._mpiexec import mpiexec_command, mpiexec_defaults
from rocshmem4py.harness.hip import count_driver_gpus
from rocshmem4py.harness.topology import xgmi_kinds
from rocshmem4py.suite import KNOWN_DEFECTS

# For each defect that has a script: the stand-in's imitation of it, and what mends that.
MENDS = {
    "nbi-aborts-without-mpi": ("if (!has_window) refuse(call);", "(void)call;"),
    "bare-signal-lost": ("std::min(static_cast<int>(bytes), 1024)", "bytes ? 1024 : 1"),
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture(scope="module")
def stand_in(build):
    return build.environment


@pytest.fixture
def suite(stand_in, tmp_path):
    def run_suite(*arguments, status=0, **variables):
        command = ["rocshmem4py-tests", "--device", "rocm", "--out", tmp_path, *arguments]
        result = run(command, ROCSHMEM4PY_TRANSPORT="auto", **stand_in, **variables)
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads((tmp_path / "results.json").read_text())

    return run_suite


@pytest.mark.parametrize("backend", ["ipc", "gda", "ro"])
def test_suite_passes_but_qualifies_nothing(suite, backend):
    # The backends share most of the stand-in's device side. rocshmem-matrix runs all of it on each.
    sample = (
        "not (test_device or bandwidth) or putmem_nbi_wave or fence_add or no_add or sum_reduce"
    )
    sample += " or spread or module"
    selection = ["--level", "quick", *([] if backend == "ipc" else ["-k", sample])]
    report = suite(*selection, ROCSHMEM_BACKEND=backend, GPU_MAX_HW_QUEUES="2")
    skipped = {case["reason"] for case in report["cases"] if case["verdict"] != "pass"}
    assert sorted(reason[:39] for reason in skipped) == {
        "gda": ["rocSHMEM's GDA backend has no host atom"]
    }.get(backend, [])
    environment = report["environment"]
    assert environment["backend"] == backend.upper()
    assert environment["versions"]["rocshmem"] == "stand-in"
    (facts,) = [case["facts"] for case in report["cases"] if "job" in case.get("facts", {})]
    assert facts["job"]["path"] == "IPC"
    assert facts["variables"]["GPU_MAX_HW_QUEUES"] == "8"
    # Every area has a pass, or is one that this backend may lack.
    rules = {each["rule"] for each in report["grounds"]}
    assert rules == {"release-defect", "simulated", *([] if backend == "ipc" else ["filtered"])}


def test_every_gpu_gets_a_pe_and_none_is_shared_unasked(suite):
    report = suite(
        "-k", "(test_job and not translation) or gpus or speed and -8]", STAND_IN_GPUS="4"
    )
    assert [gpu["index"] for gpu in report["environment"]["gpus"]] == [0, 1, 2, 3]
    assert report["environment"]["cards"] == 4
    verdicts = {case["id"].partition("::")[2]: case["verdict"] for case in report["cases"]}
    assert verdicts["test_each_gpu_has_a_pe_of_its_own[rocshmem-4]"] == "pass"
    assert verdicts["test_ranks[rocshmem-8]"] == "unsupported"
    heat_map = report["tables"][-1]
    assert sum(bool(cell) for row in heat_map["rows"] for cell in row[1:]) == 4 * 3


def test_vendor_defects_are_known_and_strict_fails_on_them(suite):
    report = suite("-k", "workaround or test_job and rocshmem-1")
    assert [case["verdict"] for case in report["cases"]] == ["pass", "known", "known"]
    assert report["stale_known"] == []
    report = suite("-k", "bare_signal_without", "--strict", status=1)
    assert [case["verdict"] for case in report["cases"]] == ["fail"]


def test_scripts_show_their_defects_until_those_are_mended(build, tmp_path):
    scripted = {entry.defect.name for entry in read_known(KNOWN_DEFECTS) if not entry.vendor_test}
    assert scripted == set(MENDS)
    source, changed = STAND_IN / "library.cpp", tmp_path / "library.cpp"
    text = source.read_text()
    for imitation, mend in MENDS.values():
        text = text.replace(imitation, mend)
    changed.write_text(text)
    faulty, mended = (
        f"{environment['PYTHONPATH']}/rocshmem4py"
        for environment in (build.environment, build.with_changed(source, changed))
    )
    for defect in MENDS:
        script = script_of(defect, KNOWN_DEFECTS)
        library = f"{faulty}/librocshmem_transport.so"
        program = compile_native(tmp_path / defect, *ON_STAND_IN, script, library)
        without_core_file = ["sh", "-c", 'ulimit -c 0; exec "$0"', program]
        shown = run(without_core_file, LD_LIBRARY_PATH=faulty)
        (sign,) = signs_of(script)
        assert sign in f"{shown.stdout}killed by signal {-shown.returncode}", shown.stderr
        assert shown.returncode != 0
        lines(without_core_file, LD_LIBRARY_PATH=mended)


def test_bad_link_is_blamed_on_that_link(suite):
    cases = "rocshmem-3 and (intact and 4099 or putmem_nbi_wave or test_bandwidth and 2097152)"
    report = suite("-k", cases, status=1, STAND_IN_GPUS="3", STAND_IN_BAD_LINK="2,1")
    failed = [case for case in report["cases"] if case["verdict"] == "fail"]
    assert [case["facts"]["bad_links"] for case in failed] == [[[2, 1]]] * 3
    (ground,) = [each for each in report["grounds"] if each["rule"] == "case-failed"]
    assert [subject["link"] for subject in ground["subjects"]] == [[1, 2]]
    (timed,) = [case["facts"] for case in report["cases"] if case["verdict"] == "pass"]
    assert timed["2 to 0 route 0-2 bandwidth_per_second"] > 0


def test_only_links_of_one_width_and_distance_are_alike(tmp_path):
    links = {1: (11, 15, 200000), 2: (11, 15, 50000), 3: (11, 30, 50000), 4: (2, 40, 32000)}
    for node in range(5):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(f"simd_count 4\nlocation_id {node << 8}\n")
    for node, (kind, weight, width) in links.items():
        (tmp_path / f"0/io_links/{node}").mkdir(parents=True)
        text = f"type {kind}\nnode_to {node}\nweight {weight}\nmax_bandwidth {width}\n"
        (tmp_path / f"0/io_links/{node}/properties").write_text(text)
    kinds = xgmi_kinds(tmp_path)
    assert sorted(kinds) == [("0000:00:00.0", f"0000:0{node}:00.0") for node in (1, 2, 3)]
    assert len(set(kinds.values())) == 3


def test_one_node_tests_its_nics(suite):
    report = suite("--nics", "-k", "nics and (test_job or intact and 4099)", ROCSHMEM_ANY="1")
    assert {case["verdict"] for case in report["cases"]} == {"pass"}
    (facts,) = [case["facts"] for case in report["cases"] if "job" in case.get("facts", {})]
    assert (facts["job"]["backend"], facts["job"]["path"]) == ("GDA", "network")
    assert facts["variables"]["ROCSHMEM_DISABLE_MIXED_IPC"] == "1"
    assert facts["variables"]["ROCSHMEM_ANY"] == "1"


def test_rocshmem_gets_its_own_mpiexec_and_amds_settings(tmp_path, monkeypatch):
    (tmp_path / "mpiexec").touch(0o755)
    monkeypatch.setenv("PATH", f"{sysconfig.get_path('scripts')}:{tmp_path}")
    monkeypatch.delenv("MPI_HOME", raising=False)
    assert mpiexec_command("rocshmem") == [str(tmp_path / "mpiexec")]
    assert mpiexec_command("mpi") != mpiexec_command("rocshmem")
    assert not {"OMPI_MCA_btl", "UCX_TLS"} & set(mpiexec_defaults(True, "rocshmem"))


def test_threads_get_their_own_fetched_values(stand_in):
    source = """
        def draw():
            for _ in range(500):
                tickets.append(shmem.rocshmem_long_atomic_fetch_inc(word, 0))

        word, tickets = shmem.rocshmem_calloc(1, 8), []
        threads = [threading.Thread(target=draw) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        say(sorted(tickets) == list(range(2000)))
    """
    assert job(1, source, "rocshmem", **stand_in) == ["True"]


def test_driver_lists_gpus_beside_cpus(tmp_path):
    for node, gpu_id in enumerate([0, 0, 28851, 51499]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "gpu_id").write_text(f"{gpu_id}\n")
    assert count_driver_gpus(tmp_path) == 2


def test_gda_refuses_atomics_unless_mpi_starts_it(stand_in):
    source = "attempt(shmem.rocshmem_long_atomic_inc, shmem.rocshmem_calloc(1, 8), 0)"
    variables = {**stand_in, "ROCSHMEM_BACKEND": "gda", "ROCSHMEM4PY_TRANSPORT": "rocshmem"}
    (refusal,) = job(1, source, "rocshmem", **variables)
    assert refusal.startswith("NotImplementedError: rocSHMEM's GDA backend")
    command = [*mpiexec_command(), "-n", "1", *python(source)]
    assert lines(command, **mpiexec_defaults(True, "rocshmem"), **variables) == []


@pytest.mark.parametrize(("start", "status"), [("id", 0), ("id", 7), ("mpi", 0)])
def test_global_exit_ends_every_pe(stand_in, start, status):
    source = f"""
        if me == 0:
            shmem.rocshmem_global_exit({status})
        shmem.rocshmem_barrier_all()
        say("survived")
    """
    command = launcher(2, "rocshmem") if start == "id" else [*mpiexec_command(), "-n", "2"]
    variables = {**mpiexec_defaults(True, "rocshmem"), "ROCSHMEM4PY_TRANSPORT": "rocshmem"}
    result = run(command + python(source), **variables, **stand_in)
    assert (result.returncode, result.stdout) == (status, "")


def test_whole_heap_is_the_users_and_there_is_one_job(stand_in):
    source = """
        say(bool(shmem.rocshmem_malloc(3 << 19)))
        shmem.rocshmem_finalize()
        attempt(shmem.rocshmem_init)
    """
    assert job(1, source, "rocshmem", ROCSHMEM_HEAP_SIZE="1.5M", **stand_in) == [
        "StateError: rocSHMEM cannot start a second job in one process",
        "True",
    ]


def test_allocation_does_not_wait_for_the_null_stream(stand_in):
    source = """
        gate = shmem.rocshmem_calloc(1, 8)
        shmem.rocshmem_signal_wait_until_on_stream(gate, shmem.ROCSHMEM_CMP_EQ, 1, 0)
        shmem.rocshmem_free(shmem.rocshmem_calloc(1, 8))
        say("done")
        os._exit(0)
    """
    assert job(1, source, "rocshmem", **stand_in) == ["done"]


@pytest.mark.parametrize(("mode", "status"), [("AUTO", 0), ("ON", 1)])
def test_older_rocshmem_is_left_out(tmp_path, mode, status):
    package = tmp_path / "lib/cmake/rocshmem"
    package.mkdir(parents=True)
    (package / "rocshmem-config.cmake").touch()
    (package / "rocshmem-config-version.cmake").write_text('set(PACKAGE_VERSION "3.2.0")')
    settings = [f"-DROCSHMEM4PY_ROCSHMEM={mode}", f"-DROCSHMEM_CONFIG_DIR={package}"]
    command = [shutil.which("cmake"), *settings, "-P", NATIVE / "find_rocshmem.cmake"]
    if not command[0]:
        pytest.skip("cmake is not on PATH")
    result = run(command)
    assert result.returncode == status
    assert "needs rocSHMEM 3.5 or newer" in " ".join(result.stderr.split())


def test_device_buffers(stand_in):
    source = """
        with shmem.SymmetricBuffer(8) as buffer:
            interface = buffer.__cuda_array_interface__
            assert interface.pop("data") == (buffer.ptr, False)
            say(sorted(interface.items()), hasattr(buffer, "__dlpack__"))
            attempt(memoryview, buffer)
            attempt(shmem.rocshmem_putmem_on_stream, buffer, bytes(8), 8, 0, 0)
            shmem.put(buffer, bytes([9, 0, 0, 0, 0, 0, 0, 0]), 0)
            say(shmem.rocshmem_long_atomic_fetch(buffer, 0))
        shmem.rocshmem_malloc(8)
        shmem.rocshmem_finalize()
    """
    assert job(1, source, "rocshmem", **stand_in) == [
        "9",
        "BufferError: the SymmetricBuffer is in device memory",
        "TypeError: source is in host memory, and a stream needs device memory",
        "[('shape', (8,)), ('strides', None), ('typestr', '<i1'), ('version', 3)] False",
    ]
