"""Finds the cause of each failure, and keeps one shrunk program for each cause."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from npu_inductor_tests.internals import OPTIMISATIONS
from npu_inductor_tests.programs.hazards import hazards_of
from npu_inductor_tests.programs.program import Program
from npu_inductor_tests.programs.shrinking import shrink, without_hazards
from npu_inductor_tests.programs.statements import FAMILY_OF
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


def describe_failure(found: Sequence[Finding], is_known: Callable[[Finding], bool]) -> str:
    """It quotes one finding, since a known defect's pattern could match across several."""
    new = [finding for finding in found if not is_known(finding)]
    return f"{(new or found)[0]}\n{len(found)} causes were found, and {len(new)} of them are new"


def _essence_of(shrunk: Program) -> str:
    """What tells two defects of one stage apart."""
    if hazards := hazards_of(shrunk):
        return " and ".join(hazards)
    families = sorted({FAMILY_OF[line.operation] for line in shrunk.statements})
    return f"no known hazard ({', '.join([*families, *shrunk.settings])})"


class Findings:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.by_cause: dict[str, Finding] = {}
        self.deadline = math.inf
        """Shrinking stops at this `time.monotonic()`."""

    def add(self, program: Program, outcome: Outcome) -> Finding:
        """A cause is the symptom, the stage that brings it in, and what the shrunk program has."""
        rest = without_hazards(program)
        if rest != program and rest.statements and rest.evaluate():
            beneath = self._trials.run(rest)
            if beneath.symptom:  # a known defect must not hide another
                program, outcome = rest, beneath
        is_wrong = outcome.symptom in (WRONG_VALUES, WRONG_SHARING)
        stage = self._find_stage(program, outcome.symptom) if is_wrong else ""
        effect = f"{outcome.symptom} {stage}".strip()
        # Shrinking takes a dozen compilations, which a search can spend better.
        seen = (f"{effect}, with {hazard}" for hazard in hazards_of(program))
        finding = next((self.by_cause[each] for each in seen if each in self.by_cause), None)
        if finding is None and not is_wrong:
            finding = self.by_cause.get(effect)
        if finding is None:
            program, outcome = self._shrink(program, outcome, stage)
            if is_wrong:  # beside a second defect, which is now gone, it may have seemed another's
                effect = f"{outcome.symptom} {self._find_stage(program, outcome.symptom)}"
            has_essence = is_wrong or hazards_of(program)
            cause = f"{effect}, with {_essence_of(program)}" if has_essence else effect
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
        return "from lowering"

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
