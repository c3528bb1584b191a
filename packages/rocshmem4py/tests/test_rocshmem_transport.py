"""The GPU transport, compiled against our own declarations and run on a stand-in for rocSHMEM."""

import json
from pathlib import Path

import pytest
from jobs import job, run
from variants import NATIVE, build_variant

STAND_IN = Path(__file__).with_name("stand_in")


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    sources = [NATIVE / "transports/rocshmem/rocshmem.cpp", STAND_IN / "library.cpp"]
    folder = tmp_path_factory.mktemp("stand-in")
    return build_variant(folder, "rocshmem", f"-I{STAND_IN}", "-Wl,--no-undefined", *sources)


def test_suite_passes_but_qualifies_nothing(stand_in, tmp_path):
    command = ["rocshmem4py-tests", "--device", "rocm", "--level", "quick", "--out", tmp_path]
    result = run(command, ROCSHMEM4PY_TRANSPORT="auto", **stand_in)
    report = json.loads((tmp_path / "results.json").read_text())
    assert {case["verdict"] for case in report["cases"]} == {"pass"}, result.stdout + result.stderr
    assert report["environment"]["versions"]["rocshmem"] == "stand-in"
    assert report["environment"]["simulated"]
    assert not report["qualified"]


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
