"""The environment in which a process finds simulated cards."""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from acl_sim.management.root import node_variables
from acl_sim.settings import SETTINGS, chosen_settings, is_shapes_only, runtime_variables
from acl_sim.toolkit import PYTHON_FOLDER, build_toolkit, watcher_variables
from acl_sim.toolkit.custom import with_users_operators
from acl_sim.toolkit.loading import load_libraries
from acl_sim.triton import hook

HOME_VARIABLE = "ACL_SIM_HOME"
JOB_VARIABLE = "ACL_SIM_JOB"
# A report leaves out the frames of these packages.
STACK_PACKAGES = (
    *("torch", "torch_npu", "triton", "acl_sim"),
    *("pytest", "_pytest", "pluggy", "xdist", "execnet"),
)


def is_active(environment: Mapping[str, str]) -> bool:
    return bool(environment.get(HOME_VARIABLE))


def activate(
    environment: Mapping[str, str], defaults: Mapping[str, str] | None = None
) -> dict[str, str]:
    """A copy of the environment, for a child process, with simulated cards.

    `defaults` holds options of `acl-sim run`, such as `{"cards": "2", "check": "0"}`. Those of a
    simulator that is already active win. The first call compiles the libraries. The processes that
    get this environment are one job, and share their cards.
    """
    variables = runtime_variables({**(defaults or {}), **chosen_settings(environment)})
    home = build_toolkit(variables["ACL_SIM_CANN_VERSION"])
    environment = with_users_operators({**environment, **variables}, home)
    return {
        **as_new_job(environment),
        **variables,
        **node_variables(environment),
        **(watcher_variables() if is_shapes_only(environment) else {}),
        "ACL_SIM_STACK_FOLDERS": ":".join(_stack_folders()),
        HOME_VARIABLE: str(home),
        "ASCEND_HOME_PATH": str(home),
        "ASCEND_OPP_PATH": str(home / "opp"),
        "LD_LIBRARY_PATH": _led_by(str(home / "lib64"), environment.get("LD_LIBRARY_PATH", "")),
        "PYTHONPATH": _led_by(str(home / PYTHON_FOLDER), environment.get("PYTHONPATH", "")),
        # An interpreted kernel has no binary that one of Inductor's workers could send back.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }


def activate_this_process(variables: Mapping[str, str]) -> None:
    """For a process that cannot be started again, and has not yet loaded a runtime."""
    environment = activate({**os.environ, **variables})
    home = Path(environment[HOME_VARIABLE])
    os.environ.update(environment)
    load_libraries(home / "lib64")
    sys.path.insert(0, str(home / PYTHON_FOLDER))
    hook.install()


def as_new_job(environment: Mapping[str, str]) -> dict[str, str]:
    """The same simulator, but with cards that no other job uses."""
    return {**environment, JOB_VARIABLE: uuid.uuid4().hex}


def _led_by(first: str, search_path: str) -> str:
    return ":".join([first, *(each for each in search_path.split(":") if each not in ("", first))])


def _stack_folders() -> list[str]:
    specs = filter(None, map(find_spec, STACK_PACKAGES))
    return [os.path.dirname(spec.origin) + os.sep for spec in specs if spec.origin]


def command_prefix(environment: Mapping[str, str]) -> list[str]:
    """The words before a command that give it the same simulator settings."""
    words = ["acl-sim", "run"]
    for name, value in chosen_settings(environment).items():
        setting = SETTINGS[name]
        if setting.metavar:
            words += [setting.flag, value]
        elif value in setting.switches:
            words.append(setting.switches[value])
    return [*words, "--"]
