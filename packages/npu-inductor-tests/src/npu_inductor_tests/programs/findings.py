"""Finds the cause of each failure, and keeps one shrunk program for each cause."""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from npu_inductor_tests.internals import OPTIMISATIONS, REINPLACING
from npu_inductor_tests.programs.drawing import FAMILY_OF
from npu_inductor_tests.programs.program import Program
from npu_inductor_tests.programs.shrinking import shrink
from npu_inductor_tests.programs.trial import (
    EAGER,
    WITHOUT_INDUCTOR,
    WRONG_SHARING,
    WRONG_VALUES,
    Outcome,
    Trials,
)
from npu_inductor_tests.suite import MODE_VARIABLE

SHRINKING_SECONDS = 120


@dataclass
class Finding:
    cause: str
    program: Program
    detail: str
    count: int = 1

    def __str__(self) -> str:
        return f"{self.cause}: `{self.program}`: {self.detail[:600]}"

    def save(self, path: Path, device: torch.device) -> None:
        comments = [self.cause, self.detail[:600], f"torch {torch.__version__}"]
        if mode := os.environ.get(MODE_VARIABLE):
            comments.append(f"Run it with {MODE_VARIABLE}={mode}")
        path.write_text(self.program.script(device.type, comments), encoding="utf-8")


def _hazard_of(program: Program) -> str:
    """Why a buffer may not be reused. The reinplacing pass has a separate defect for each."""
    if any(not line.target for line in program.statements):
        return "a change in place"
    if any(line.operation == "expand" for line in program.statements):
        return "an expanded view"
    return "no change in place"


class Findings:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.by_cause: dict[str, Finding] = {}
        self.deadline = math.inf
        """Shrinking stops at this `time.monotonic()`."""

    def add(self, program: Program, outcome: Outcome) -> Finding:
        """An error is grouped by where it was raised. A wrong answer is grouped by the stage that
        brings it in, or failing that by the families of the shrunk program's lines."""
        is_wrong = outcome.symptom in (WRONG_VALUES, WRONG_SHARING)
        stage = self._find_stage(program, outcome.symptom) if is_wrong else ""
        cause = f"{outcome.symptom} {stage}".strip()
        if stage == f"from {REINPLACING}":
            program, outcome = self._shrink(program, outcome, stage)
            cause += f", with {_hazard_of(program)}"
        elif cause not in self.by_cause:
            program, outcome = self._shrink(program, outcome, stage)
            if is_wrong and not stage:
                families = sorted({FAMILY_OF[line.operation] for line in program.statements})
                cause = f"{outcome.symptom} from lowering {', '.join(families)}"
        finding = self.by_cause.setdefault(cause, Finding(cause, program, outcome.detail, 0))
        finding.count += 1
        return finding

    def _find_stage(self, program: Program, symptom: str) -> str:
        if self._trials.run(program, WITHOUT_INDUCTOR).symptom == symptom:
            is_eager = self._trials.run(program, EAGER).symptom == symptom
            return "in eager mode too" if is_eager else "before Inductor"
        for name in OPTIMISATIONS:
            if self._is_right_without(program, name):
                return f"from {name}"
        return ""

    def _is_right_without(self, program: Program, optimisation: str) -> bool:
        outcome = self._trials.run(program, optimisation)
        return not outcome.symptom and not outcome.unsupported

    def _shrink(self, program: Program, outcome: Outcome, stage: str) -> tuple[Program, Outcome]:
        deadline = min(self.deadline, time.monotonic() + SHRINKING_SECONDS)
        outcomes = {program: outcome}
        optimisation = stage.removeprefix("from ")

        def still_fails(candidate: Program) -> bool:
            if time.monotonic() > deadline:
                return False
            outcomes[candidate] = self._trials.run(candidate)
            if outcomes[candidate].symptom != outcome.symptom:
                return False
            # Otherwise it could slip into a commoner defect.
            if optimisation in OPTIMISATIONS:
                return self._is_right_without(candidate, optimisation)
            return True

        smallest = shrink(program, still_fails)
        return smallest, outcomes[smallest]
