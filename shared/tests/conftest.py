import json
import os
import subprocess
import sys
import textwrap

import pytest

from accel_testkit.devices import HARDWARE_SIGNS

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

LAUNCHER = """\
#!{python}
import sys
from pathlib import Path
from accel_testkit import *

cases = Path(__file__).with_name("cases")
sys.exit(run_suite(Suite("toy", "A suite for tests.", cases, {arguments})))
"""


class ToySuite:
    """A real suite command, made of the cases that a test gives it."""

    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "results" / "toy"
        self.command = folder / "toy"
        signs = {name for signs in HARDWARE_SIGNS.values() for name in signs.variables}
        self.environment = {key: value for key, value in os.environ.items() if key not in signs}
        self.environment["PATH"] = f"{folder}:{os.environ['PATH']}"
        (folder / "cases").mkdir()

    def write(self, cases, arguments='("npu", "cpu")'):
        header = "import os, time, pytest\nfrom accel_testkit import *\n"
        (self.folder / "cases" / "test_toy.py").write_text(header + textwrap.dedent(cases))
        self.command.write_text(LAUNCHER.format(python=sys.executable, arguments=arguments))
        self.command.chmod(0o755)

    def start(self, *arguments, device="cpu", **variables):
        return subprocess.Popen(
            [self.command, "--device", device, *map(str, arguments)],
            cwd=self.folder,
            env={**self.environment, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, **keywords):
        process = self.start(*arguments, **keywords)
        self.output = process.communicate(timeout=120)[0]
        return process.returncode

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def cases(self):
        return {case["id"].partition("::test_")[2]: case for case in self.results["cases"]}

    @property
    def verdicts(self):
        return {name: case["verdict"] for name, case in self.cases.items()}


@pytest.fixture
def toy(tmp_path):
    return ToySuite(tmp_path)
