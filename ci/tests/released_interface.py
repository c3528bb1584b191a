"""The public names and flags of release 0.1.0. Run by `nox -s compatibility`, with every package.

Run as a script where a release is installed, it prints the table for that release.
"""

import inspect
import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

TABLE = Path(__file__).with_name("released_interface.json")
MODULES = [
    "accel_testkit",
    "accel_testkit.mutants",
    "accel_testkit.start_ups",
    "accel_testkit.tensors",
    "accel_testkit.known",
    "accel_testkit.display",
    "accel_testkit.outcomes",
    "acl_sim",
    "acl_sim.faults",
    "rocshmem4py",
    "rocshmem4py.interop.torch",
    "sparse_mla_specs",
]
COMMANDS = [
    *(f"accel-testkit {command}" for command in ("doctor", "compare", "merge")),
    *(f"acl-sim {command}" for command in ("run", "ops", "faults")),
    "acl-hook-tests",
    "acl-trace",
    "npu-graph-tests",
    "npu-inductor-tests",
    "rocshmem4py-run",
    "rocshmem4py-tests",
    "sparse-mla-specs",
]


def public_names(module):
    if hasattr(module, "__all__"):
        return module.__all__
    own = (n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__)
    return [name for name in own if not name.startswith("_")]


def parameters_of(value):
    """In order, with `=` after those that a caller may leave out."""
    if not (inspect.isfunction(value) or inspect.isfunction(getattr(value, "__init__", None))):
        return []
    return [
        each.name if each.default is each.empty and "*" not in str(each)[:1] else f"{each.name}="
        for each in inspect.signature(value).parameters.values()
    ]


def takes_any_keyword(value):
    parameters = inspect.signature(value).parameters.values()
    return any(each.kind is each.VAR_KEYWORD for each in parameters)


def describe_module(name):
    module = import_module(name)
    found = {}
    for key in sorted(public_names(module)):
        value = getattr(module, key)
        found[key] = " ".join(parameters_of(value))
        members = vars(value) if inspect.isclass(value) else {}
        for member in (member for member in members if not member.startswith("_")):
            if inspect.isroutine(members[member]) or isinstance(members[member], property):
                found[f"{key}.{member}"] = " ".join(parameters_of(members[member]))
    return found


def flags_of(command):
    program, *words = command.split()
    arguments = [Path(sys.executable).with_name(program), *words, "--help"]
    text = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    return " ".join(sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))))


@pytest.fixture(scope="module")
def released():
    return json.loads(TABLE.read_text())


@pytest.mark.parametrize("module", MODULES)
def test_released_calls_still_work(released, module):
    for name, parameters in released[module].items():
        value = import_module(module)
        for part in name.split("."):
            value = getattr(value, part)
        before, now = parameters.split(), parameters_of(value)
        if not before:
            continue
        if takes_any_keyword(value) and now[-1] == before[-1]:
            before, now = before[:-1], now[:-1]  # a new parameter has to precede **keywords
        assert len(now) >= len(before), name
        for old, new in zip(before, now, strict=False):
            assert new in (old, f"{old}="), name
        assert all(added.endswith("=") for added in now[len(before) :]), name


@pytest.mark.parametrize("command", COMMANDS)
def test_released_flags_still_exist(released, command):
    assert set(released[command].split()) <= set(flags_of(command).split())


if __name__ == "__main__":
    table = {name: describe_module(name) for name in MODULES}
    print(json.dumps(table | {command: flags_of(command) for command in COMMANDS}, indent=1))
