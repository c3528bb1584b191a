"""The settings of a run, as the cases inside a worker see them."""

from __future__ import annotations

import functools
import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from accel_testkit.stack import Stack

LEVELS = ("quick", "standard", "full")
RUN_VARIABLE = "ACCEL_TESTKIT_RUN"
SUITES_GROUP = "accel_testkit.suites"
NODE_WAIT_VARIABLE = "ACCEL_TESTKIT_NODE_WAIT"


@dataclass(frozen=True)
class Run:
    device: str
    """The device that was chosen, never "auto"."""
    level: str
    seed: int
    out: str
    timeout: float
    options: dict[str, Any] = field(default_factory=dict)
    """The suite's own options: `--my-flag` is under "my_flag"."""
    configuration: str = ""
    card: int = 0
    strict: bool = False
    pdb: bool = False
    node: int = 0
    nodes: int = 1
    """How many a job may span. In a worker it is 1 unless the configuration `spans_nodes`."""
    stack: Stack = field(default_factory=Stack)
    """The node's versions. Under `qualify` also its chip, for which a host form then stands."""

    @property
    def device_type(self) -> str:
        """What torch calls the device."""
        return {"sim": "npu", "rocm": "cuda"}.get(self.device, self.device)

    def reaches(self, level: str) -> bool:
        return LEVELS.index(self.level) >= LEVELS.index(level)

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@functools.cache
def current_run() -> Run:
    """The run that this worker, or a child of it, belongs to. Works during collection."""
    if RUN_VARIABLE not in os.environ:
        raise RuntimeError("run cases by their suite's command, or name their folder to pytest")
    keys = json.loads(os.environ[RUN_VARIABLE])
    return Run(**{**keys, "stack": Stack(**keys["stack"])})
