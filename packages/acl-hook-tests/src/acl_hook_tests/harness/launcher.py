"""The children of one worker. Each costs a start-up, so it runs once and answers many cases."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from accel_testkit import Run, unsupported
from acl_hook_tests.harness.child import WORKLOAD, Child, Step, run_child
from acl_hook_tests.harness.hooks import Tracer
from acl_hook_tests.harness.plan import COMMON_STEPS, LIMIT, MODES, SPAWNING_MODES
from acl_hook_tests.interposition.preload import preload_value, without_preload


@dataclass(frozen=True)
class Watched:
    """A child with two tracers. The second has a memory limit."""

    child: Child
    first: Tracer
    second: Tracer

    def require_lookups(self) -> None:
        self.first.require_lookups()


class Launcher:
    def __init__(self, run: Run, folder: Path) -> None:
        self.run = run
        self._folder = folder
        self._watched: dict[tuple[str, Path | None], Watched] = {}
        self._unhooked: dict[str, Child] = {}

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    def start(
        self,
        preload: str | None,
        steps: Sequence[str],
        mode: str = "plain",
        variables: Mapping[str, str] | None = None,
        program: str = WORKLOAD,
    ) -> Child:
        environment = {**without_preload(os.environ), **MODES[mode], **(variables or {})}
        # The general name would compete with the mode's setting.
        environment.pop("PYTORCH_ALLOC_CONF", None)
        if preload is not None:
            environment["LD_PRELOAD"] = preload
        return run_child(self.run, self.new_folder(), environment, steps, program)

    def steps_of(self, mode: str) -> list[str]:
        if mode in SPAWNING_MODES and self.run.reaches("standard"):
            return [*COMMON_STEPS, "spawn"]
        return list(COMMON_STEPS)

    def watched(self, mode: str, between: Path | None = None) -> Watched:
        if (mode, between) not in self._watched:
            first, second = Tracer(self.new_folder()), Tracer(self.new_folder(), LIMIT)
            libraries = filter(None, [first.library, between, second.library])
            steps = [*(COMMON_STEPS if between else self.steps_of(mode)), "exhaust"]
            child = self.start(preload_value(list(libraries), os.environ), steps, mode)
            self._watched[mode, between] = Watched(child, first, second)
        return self._watched[mode, between]

    def step(self, child: Child, name: str, mode: str = "plain") -> Step:
        """A step that went well. If it did not, a child with no hook shows who is to blame."""
        problem = child.problem_in(name)
        if not problem:
            return child.steps[name]
        if mode not in self._unhooked:
            self._unhooked[mode] = self.start(
                os.environ.get("LD_PRELOAD"), self.steps_of(mode), mode
            )
        control = self._unhooked[mode]
        if name not in control.planned:
            raise AssertionError(f"the step {name!r} fails: {problem}")
        if not control.problem_in(name):
            raise AssertionError(f"the step {name!r} works with no hook, but here: {problem}")
        is_refused = name in child.steps and child.steps[name].error_type == "RuntimeError"
        if name == "graph" and name in control.steps and is_refused:
            unsupported(f"graph capture fails with no hook too: {control.problem_in(name)}")
        raise AssertionError(f"the step {name!r} fails, and with no hook too: {problem}")


def require_pinned_frees(step: Step) -> None:
    if not step.facts["can_free"]:
        unsupported("this torch_npu has no host_empty_cache, so it keeps its pinned memory")


def require_out_of_memory(step: Step, mode: str) -> None:
    raised, message = step.facts["raised"], step.facts["message"]
    # With no cache, torch_npu picks the class by CANN's own message, which a refusal does not set.
    is_by_code = mode == "uncached" and "error code is 207001" in message
    if raised != "OutOfMemoryError" and not is_by_code:
        raise AssertionError(f"a refused allocation gave Python {raised or 'no error'}: {message}")
