import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from acl_hook_tests.interposition.toolchain import compile_library

NATIVE = Path(__file__).with_name("native")
# The runtime is loaded locally, as Python loads torch_npu, so RTLD_NEXT cannot find it.
PRELUDE = """
import ctypes, os, sys
from ctypes import byref, c_size_t, c_void_p
runtime = ctypes.CDLL(os.environ.get("RUNTIME", "libascendcl.so"))
acl = ctypes.CDLL(None)

def allocate(size, function="aclrtMalloc"):
    address = c_void_p()
    return getattr(acl, function)(byref(address), c_size_t(size), 0), address
"""


@dataclass
class Traced:
    status: int
    output: str
    summary: str
    out: Path

    @property
    def events(self):
        return json.loads(self.out.read_text())["traceEvents"]

    def calls(self, name):
        return [event for event in self.events if event["name"] == name]

    def results(self, name):
        return [event["args"]["result"] for event in self.calls(name)]

    def counter(self, pool):
        samples = sorted(self.calls(f"{pool} memory"), key=lambda event: event["ts"])
        return [event["args"]["bytes"] for event in samples]


class Tracer:
    def __init__(self, folder, runtime):
        self.out = folder / "trace.json"
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.environment = {
            **os.environ,
            "LD_LIBRARY_PATH": str(runtime.parent),
            "TMPDIR": str(self.scratch),
        }

    def command(self, *words):
        return [sys.executable, "-m", "acl_hook_tests.trace", "--out", self.out, *words]

    def run(self, *words, **variables):
        environment = {**self.environment, **variables}
        done = subprocess.run(self.command(*words), env=environment, capture_output=True, text=True)
        return Traced(done.returncode, done.stdout, done.stderr, self.out)

    def program(self, code):
        return ["--", sys.executable, "-S", "-c", PRELUDE + code]

    def python(self, code, *options, **variables):
        return self.run(*options, *self.program(code), **variables)


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    library = tmp_path_factory.mktemp("runtime") / "libascendcl.so"
    return compile_library(library, (NATIVE / "toy_runtime.c").read_text())


@pytest.fixture
def tracer(tmp_path, runtime):
    return Tracer(tmp_path, runtime)
