import json
import os
import subprocess
import sys

import pytest

# Otherwise `import torch` loads torch_npu, which fails wherever CANN is missing.
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"


@pytest.fixture
def on_stack():
    def run(command, **variables):
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
        del environment["TORCH_DEVICE_BACKEND_AUTOLOAD"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def suite(on_stack, tmp_path):
    def run(*arguments, prefix=(), **variables):
        command = [*prefix, sys.executable, "-m", "npu_inductor_tests", "--out", tmp_path]
        done = on_stack([*command, *arguments], **variables)
        results = tmp_path / "results.json"
        done.cases = json.loads(results.read_text())["cases"] if results.exists() else []
        return done

    return run
