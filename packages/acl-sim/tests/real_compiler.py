"""`--real-compiler`. Run as a script, it installs the compiler extra and runs these tests."""

import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.parametrize("chip", ["Ascend910B3", "Ascend950PR_9579"])
def test_the_compiler_judges_each_tiling(simulator, tmp_path, chip):
    caches = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path)}
    found = simulator.outcome("tilings.py", "--real-compiler", "--soc", chip, **caches)
    assert found["small"] == 2 * 65536
    assert "ub overflow, requires" in found["large"]
    assert found["large_from_cache"] == found["large"]
    assert found["autotuned_tile"] == 1024
    assert found["after_oversized_tilings"] == 2 * 65536
    assert "No valid triton configs" in found["only_oversized_tilings"]
    assert "ub overflow" in found["only_oversized_tilings"]


if __name__ == "__main__":
    if not find_spec("ascendnpuir"):
        extra = "acl-sim[compiler]==0.1.0+mono"
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", extra], check=True)
    sys.exit(pytest.main(["-q", __file__, *sys.argv[1:]]))
