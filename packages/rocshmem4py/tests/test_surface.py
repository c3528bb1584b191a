"""The names that programs written for the vendor's binding use."""

import ast
import inspect
from pathlib import Path

from jobs import lines, python

import _rocshmem4py
import rocshmem4py as shmem

SIGNATURES = {
    "putmem": "dest source nelems pe",
    "getmem_nbi": "dest source nelems pe",
    "putmem_on_stream": "dest source nelems pe stream",
    "putmem_signal_on_stream": "dest source nelems sig_addr signal sig_op pe stream",
    "signal_wait_until_on_stream": "sig_addr cmp cmp_value stream",
    "team_split_strided": "parent start stride size config mask",
    "team_sync_on_stream": "team stream",
    "size_atomic_compare_swap": "dest cond value pe",
}


def test_signatures():
    for name, parameters in SIGNATURES.items():
        for module in (shmem, _rocshmem4py):
            signature = inspect.signature(getattr(module, f"rocshmem_{name}"))
            assert list(signature.parameters) == parameters.split()


def test_constants():
    names = ["CMP_EQ", "CMP_NE", "CMP_GT", "CMP_GE", "CMP_LT", "CMP_LE", "SIGNAL_SET", "SIGNAL_ADD"]
    assert [getattr(shmem, f"ROCSHMEM_{name}") for name in names] == [0, 1, 2, 3, 4, 5, 0, 1]
    assert (shmem.ROCSHMEM_TEAM_WORLD, shmem.ROCSHMEM_TEAM_INVALID) == (0, -1)
    assert shmem.__rocshmem_version__ is _rocshmem4py.__rocshmem_version__ is None


def test_stubs_name_what_the_extension_has():
    tree = ast.parse(Path(shmem.__file__).with_name("_core.pyi").read_text())
    definitions = [node.target if isinstance(node, ast.AnnAssign) else node for node in tree.body]
    stubbed = {getattr(node, "name", getattr(node, "id", "_")) for node in definitions}
    public = {name for name in vars(shmem._core) if name[0] != "_"}
    assert {name for name in stubbed if name[0] != "_"} - {"Address"} == public


def test_import_is_light():
    source = """
        import rocshmem4py.interop.torch
        say({"torch", "numpy", "mpi4py", "accel_testkit"} & set(sys.modules))
        say("_transport.so" in open("/proc/self/maps").read())
    """
    assert lines(python(source, join=False)) == ["False", "set()"]


def test_live_teams(alone):
    config = shmem.TeamConfig()
    config.num_contexts = 1
    status, team = shmem.rocshmem_team_split_strided(0, 0, 1, 1, config, 1)
    assert (status, shmem._live_teams) == (0, {team})
    for handle in (team, shmem.ROCSHMEM_TEAM_WORLD, shmem.ROCSHMEM_TEAM_INVALID):
        shmem.rocshmem_team_destroy(handle)
    assert not shmem._live_teams
    shmem.rocshmem_barrier(shmem.ROCSHMEM_TEAM_INVALID)
