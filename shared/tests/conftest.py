import base64
import json
import os
import subprocess
import sys
import textwrap

import pytest

from accel_testkit.command.tools import main
from accel_testkit.node.devices import HARDWARE_SIGNS

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

MARKUP = "\"'></pre></title><script>document.title='ran'</script><blink> &amp; {{ 7*7 }} ]]> 已知"
SVG = b"""<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20">
<script>top.document.title = "ran"</script><rect width="40" height="20"/></svg>"""
PNG = base64.b64decode(  # one pixel
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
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
def save_results(tmp_path):
    """Writes the least that format 1 requires. A case is its verdict, or a dict of its keys."""

    def save(name, cases, environment=(), **keys):
        listed = [
            {"id": f"test_area.py::{key}", **({"verdict": case} if type(case) is str else case)}
            for key, case in cases.items()
        ]
        document = {
            "format": 1,
            "suite": "toy",
            "hardware": "npu",
            "complete": True,
            "environment": {"device": "npu", "simulated": False, **dict(environment)},
            "cases": listed,
            **keys,
        }
        path = tmp_path / name / "results.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document))
        return path

    return save


@pytest.fixture
def testkit(capsys):
    """Runs `accel-testkit`, and returns its status and all that it printed."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def marked_up_report(save_results, testkit, tmp_path):
    """The folder of a merged, simulated run with one faulty card, and `MARKUP` in every text."""
    texts = dict.fromkeys(["reason", "repro", "log", "area", "configuration"], MARKUP)
    finding = dict.fromkeys(["severity", "what", "mend"], MARKUP)
    environment = {
        **dict.fromkeys(["device", "chip", "node"], MARKUP),
        "simulated": True,
        "versions": {MARKUP: MARKUP},
        "doctor": {"variables": {MARKUP: MARKUP}, "findings": [finding]},
    }
    table = {"title": MARKUP, "columns": [MARKUP], "rows": [[MARKUP]]}
    for card, verdict in enumerate(["pass", "fail"]):
        artefacts = ["plot.svg", "plot.png", "input.bin"]
        case = {**texts, "verdict": verdict, "card": card, "artefacts": artefacts}
        cases = {MARKUP: case | {"facts": {MARKUP: MARKUP}}}
        keys = {"suite": MARKUP, "tables": [table], "stale_known": [MARKUP]}
        path = save_results(f"runs/{card}", cases, environment, **keys)
        for name, content in zip(artefacts, [SVG, PNG, b"data"], strict=True):
            path.with_name(name).write_bytes(content)
    out = tmp_path / "merged"
    assert testkit("merge", tmp_path / "runs", "--out", out, "--baseline", tmp_path / "runs/0")[0]
    return out


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def toy(tmp_path):
    return ToySuite(tmp_path)
