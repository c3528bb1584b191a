"""`pytest --acl-sim`. pytest loads this in every project, so it does nothing unless asked."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import pytest

from acl_sim.activation import activate, activate_this_process, is_active
from acl_sim.check.pytest_run import SimulatedRun
from acl_sim.errors import SimulatorError
from acl_sim.settings import SETTINGS, Setting, is_shapes_only, variables_for_options
from acl_sim.toolkit.loading import is_runtime_loaded

OFFERED_SETTINGS = {name: each for name, each in SETTINGS.items() if name != "shapes_only"}
MARKERS = (
    "acl_sim_expect(*kinds): under --acl-sim, fail unless the test has each of these findings",
    "acl_sim_ignore(*kinds): under --acl-sim, pass despite such findings, or despite any",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("acl-sim", "simulated Ascend NPUs")
    group.addoption("--acl-sim", action="store_true", help="run the tests on simulated cards")
    parser.addini("acl_sim", "run the tests on simulated cards", type="bool")
    for name, setting in OFFERED_SETTINGS.items():
        key = f"acl_sim_{name}"
        if setting.metavar:
            group.addoption(_prefixed(setting.flag), metavar=setting.metavar, help=setting.help)
            parser.addini(key, setting.help)
            continue
        parser.addini(key, setting.help, type="bool", default=None)
        for value, flag in setting.switches.items():
            text = setting.help if value == "1" else f"turn {_prefixed(setting.flag)} off"
            group.addoption(_prefixed(flag), dest=key, action="store_const", const=value, help=text)


def _prefixed(flag: str) -> str:
    return f"--acl-sim-{flag.removeprefix('--')}"


def _given_settings(config: pytest.Config) -> dict[str, str]:
    options = vars(config.known_args_namespace)
    return {name: value for name in SETTINGS if (value := options.get(f"acl_sim_{name}"))}


def _configured_value(config: pytest.Config, setting: Setting) -> str:
    value = config.getini(f"acl_sim_{setting.name}")
    if isinstance(value, bool):
        return str(int(value))
    if value and setting.metavar == "FILE" and config.inipath:
        return str(config.inipath.parent / value)
    return str(value or "")


def _is_wanted(config: pytest.Config) -> bool:
    return bool(
        getattr(config.known_args_namespace, "acl_sim", False)
        or _given_settings(config).get("check") == "1"
        or config.getini("acl_sim")
    )


def _variables(config: pytest.Config) -> dict[str, str]:
    """The command line wins over the ini file, and that over the environment."""
    configured = {
        setting.variable: value
        for setting in OFFERED_SETTINGS.values()
        if (value := _configured_value(config, setting))
    }
    return variables_for_options(_given_settings(config), {**os.environ, **configured})


def _is_pytests_own_process(config: pytest.Config) -> bool:
    """Otherwise a program has called `pytest.main`, and must not be run a second time."""
    program = Path(sys.argv[0])
    name = program.parent.name if program.name == "__main__.py" else program.name
    return name in ("pytest", "py.test") and list(config.invocation_params.args) == sys.argv[1:]


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    try:
        if _is_wanted(early_config):
            _enter_simulator(early_config)
        elif given := _given_settings(early_config):
            name, value = given.popitem()
            flag = SETTINGS[name].flag if SETTINGS[name].metavar else SETTINGS[name].switches[value]
            raise SimulatorError(f"{_prefixed(flag)} has no effect without --acl-sim")
    except SimulatorError as error:
        raise pytest.UsageError(f"acl-sim: {error}") from None


def _enter_simulator(config: pytest.Config) -> None:
    variables = _variables(config)
    if is_shapes_only(variables):
        raise SimulatorError("no test can pass under --shapes-only, which makes values up")
    if is_active(os.environ) and variables.items() <= os.environ.items():
        return
    if _is_pytests_own_process(config):
        # Starting again leaves it to the tests when torch is loaded, and with which variables.
        if capture := config.pluginmanager.getplugin("capturemanager"):
            capture.stop_global_capturing()
        environment = activate({**os.environ, **variables})
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
    if is_runtime_loaded():
        raise SimulatorError(
            "this process has already loaded a runtime with other settings: "
            "start it with `acl-sim run` and the same options"
        )
    activate_this_process(variables)


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if _is_wanted(config):
        config.pluginmanager.register(SimulatedRun(config), "acl-sim-run")
