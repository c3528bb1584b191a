"""Runs the runtime's own tests under the sanitizers. `nox -s sanitizers` runs this."""

import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from acl_sim.settings import SCHEDULES, runtime_variables
from acl_sim.toolkit.compiler import NATIVE, find_compiler, one_unit

SANITIZERS = ["thread", "address,undefined"]
TESTS = Path(__file__).parent / "core" / "core_test.cpp"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    source = one_unit((NATIVE / "runtime").rglob("*.cpp")) + f'#include "{TESTS}"\n'

    def build(sanitizer):
        flags = ["-std=c++17", "-g1", "-Wall", "-Wextra", "-Werror", f"-fsanitize={sanitizer}"]
        flags += ["-fno-sanitize-recover=all", f"-I{NATIVE}", "-o", folder / sanitizer]
        command = [*find_compiler(), *flags, "-x", "c++", "-", "-pthread", "-ldl"]
        subprocess.run(command, input=source, text=True, check=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, SANITIZERS))
    return folder


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_the_core_is_clean(programs, sanitizer, schedule):
    driver = "25.0.RC1" if schedule == "eager" else "25.5.1"
    settings = runtime_variables(
        {"cards": "2", "check": "1", "schedule": schedule, "driver": driver}
    )
    # Older sanitizers cannot start on kernels that randomise 32 bits of each address.
    fixed = ["setarch", platform.machine(), "-R"]
    prefix = fixed if subprocess.run([*fixed, "true"]).returncode == 0 else []
    done = subprocess.run(
        [*prefix, programs / sanitizer], env=settings, capture_output=True, text=True, timeout=600
    )
    # The status is that of the findings which the tests provoke.
    assert (done.returncode, done.stdout) == (66, "all passed\n"), done.stderr
    assert "Sanitizer" not in done.stderr
    assert "acl-sim: race" not in done.stderr


if __name__ == "__main__":
    sys.exit(pytest.main(["-q", __file__, *sys.argv[1:]]))
