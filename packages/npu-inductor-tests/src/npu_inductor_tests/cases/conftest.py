import gc
import os
from importlib import metadata

import pytest
import torch

from accel_testkit import current_run, retire_worker, unsupported
from npu_inductor_tests import internals
from npu_inductor_tests.judge import Judge, is_healthy
from npu_inductor_tests.suite import DEFAULT_MODE, OTHER_MODES, has_triton

SAMPLE_FOR_OTHER_MODES = ("test_modes.py", "test_operators.py")
# Each refusal stops the card, and so costs a new worker.
SAMPLE_FOR_DEBUG = ("-index-minus_one]", "-gather-size]", "-index_put-size]")


def pytest_ignore_collect(collection_path):
    name, run = collection_path.name, current_run()
    if name == "test_modes.py" and run.device_type != "npu":
        return True
    if name.startswith("test_"):
        return (name == "test_speed.py") != run.options["bench"]
    return None


def pytest_collection_modifyitems(items):
    """The other modes get a sample at `standard`, and the default mode's `standard` at `full`."""
    kept = []
    for item in items:
        levels = {mark.args[0] for mark in item.iter_markers("level")}
        name = item.callspec.params.get("configuration") if hasattr(item, "callspec") else None
        if name == "debug" and not item.name.endswith(SAMPLE_FOR_DEBUG):
            item.add_marker(pytest.mark.level("full"))
        if name in OTHER_MODES:
            if "full" in levels:
                continue
            if not ("quick" in levels and item.path.name in SAMPLE_FOR_OTHER_MODES):
                item.add_marker(pytest.mark.level("full"))
        kept.append(item)
    items[:] = kept


def pytest_accel_probe(run):
    internals.graph_lowering()
    compiler = {"npu": "triton-ascend", "cuda": "triton"}.get(run.device_type)
    for found in metadata.distributions(name=compiler) if compiler else ():
        return {"versions": {compiler: found.version}}
    return None


@pytest.fixture(scope="session")
def empty_caches(tmp_path_factory):
    for variable in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = str(tmp_path_factory.mktemp("cache"))
    internals.apply_settings()


@pytest.fixture
def mode_is_in_force(empty_caches, configuration, device):
    if device.type == "npu" and not has_triton(chip := torch.npu.get_device_name(device)):
        unsupported(f"triton-ascend does not compile for an {chip}")
    if configuration not in OTHER_MODES:
        return
    mode = internals.indirect_memory_mode()
    if mode is internals.ABSENT:
        unsupported("this torch_npu has no INDUCTOR_INDIRECT_MEMORY_MODE")
    if mode is None and configuration != "fallback":
        unsupported("only Ascend950 has indirect memory modes")
    if mode == DEFAULT_MODE:
        unsupported(f"this torch_npu does not know the mode {configuration}")


@pytest.fixture
def judge(mode_is_in_force, device, artefacts, record, run, pytestconfig):
    def restart_clock():
        """A card's autotuner may need most of `--timeout` for each compilation."""
        pytestconfig.hook.pytest_accel_allow_time(seconds=run.timeout)

    if run.options["real_compiler"]:
        record(real_compiler=True)
    yield Judge(device, artefacts, record, restart_clock)
    gc.freeze()  # a compilation leaves much behind, which every later collection would visit
    if not is_healthy(device):
        retire_worker()
