import os

import pytest

import rocshmem4py

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# These tests are about our own code, and use host memory even on a node with a GPU.
os.environ["ROCSHMEM4PY_TRANSPORT"] = "shm"

pytest.register_assert_rewrite("jobs")


@pytest.fixture
def alone(monkeypatch):
    """A job of one in this process, with a heap of 1 MiB."""
    monkeypatch.setenv("ROCSHMEM_HEAP_SIZE", "1M")
    with rocshmem4py.job():
        yield


@pytest.fixture
def block(alone):
    """The address of 64 symmetric bytes, all zero."""
    return rocshmem4py.rocshmem_calloc(8, 8)


@pytest.fixture(params=["shm", "mpi"])
def transport(request):
    return request.param
