"""The route of Triton and PyTorch: bitcode, a module, and rocshmem_hipmodule_init."""

import numpy as np
import pytest

import rocshmem4py as shmem
from accel_testkit import unsupported
from rocshmem4py.harness import hip, modules
from rocshmem4py.harness.kernels import THREADS, judge_links, words_of
from rocshmem4py.harness.pe import difference
from rocshmem4py.harness.setups import names_of

pytestmark = pytest.mark.configurations(*names_of(lambda setup: setup.runs_kernels))

NBYTES = 4099


def architecture_of(pe):
    return hip.gpu_properties().architecture


def gather_thrice(pe, path):
    source, signal = pe.share(pe.data(pe.rank, NBYTES)), pe.share([0], "uint64")
    dests = [pe.share(np.zeros(pe.size * NBYTES, "uint8")) for _ in range(3)]
    stream = pe.streams[0]
    with modules.loaded(path) as module:
        status = shmem.rocshmem_hipmodule_init(module, stream)
        assert status == 0, f"rocshmem_hipmodule_init ended with status {status}"
        arguments = words_of(*dests, source, signal, NBYTES)
        modules.launch(module, "gather_thrice", THREADS, arguments, stream)
    found = np.stack([dest.read().reshape(pe.size, NBYTES) for dest in dests], axis=1)
    judge_links(
        pe,
        {
            rank: difference(rows.ravel(), np.tile(pe.data(rank, NBYTES), 3))
            for rank, rows in enumerate(found)
        },
    )


def has_tools(pe):
    return modules.find_tools(architecture_of(pe)) is not None


def test_module_reaches_every_pe(ranks, run, setup, tmp_path):
    architecture = ranks.run(architecture_of)[
        run.node * setup.pes_per_node if setup.spans_nodes else 0
    ]
    if not all(ranks.run(has_tools)):
        unsupported(f"ROCSHMEM_HOME and ROCM_PATH lack clang++ or the bitcode for {architecture}")
    module = modules.build(*modules.find_tools(architecture), architecture, tmp_path)
    ranks.run(gather_thrice, path=str(module))


def test_default_context_has_an_address(pe):
    """Triton-distributed copies it into its modules by itself."""
    assert shmem.rocshmem_get_device_ctx() != 0
