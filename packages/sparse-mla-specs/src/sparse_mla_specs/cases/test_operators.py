"""The built-in cases of each served operator, or the rows of the file given with --cases."""

import pytest

from accel_testkit import UsageError, current_run, unsupported
from sparse_mla_specs import CaseFileError, MemoryLimitError
from sparse_mla_specs.judging.strict import why_inconclusive
from sparse_mla_specs.operators.base import Trial
from sparse_mla_specs.operators.targets import choose_operators
from sparse_mla_specs.suite import memory_limit
from sparse_mla_specs.ttk.operator_rows import read_operator_cases

RUN = current_run()


def trials_of(name, target):
    path, sheet = RUN.options["cases"], RUN.options["sheet"]
    if not path:
        return target.operator.trials(target.chip)
    try:
        cases = read_operator_cases(path, name, target.chip, memory_limit(RUN), sheet)
    except CaseFileError as error:
        raise UsageError(str(error)) from None
    return [Trial(case, "quick") for case in cases]


def takes(target, trial):
    return not (target.found and trial.namespaces) or target.found.namespace in trial.namespaces


TRIALS = [
    pytest.param(name, trial, id=f"{name}-{trial.case.name}", marks=pytest.mark.level(trial.level))
    for name, targets in choose_operators(RUN).items()
    for trial in trials_of(name, targets[0])
    if any(takes(target, trial) for target in targets)
]


@pytest.mark.parametrize(("name", "trial"), TRIALS)
def test_operator(run, operators, record, require_right, name, trial):
    """Runs on every server's build that the node has."""
    targets = [target for target in operators[name] if takes(target, trial)]
    operator, chip = targets[0].operator, targets[0].chip
    if reason := trial.case.why_not_on(chip):
        unsupported(reason)
    try:
        arguments = operator.inputs(trial.case, run.seed, memory_limit(run))
    except MemoryLimitError as error:
        unsupported(str(error))
    if rule := operator.broken_rule(arguments, chip):
        unsupported(rule)
    for count, target in enumerate(targets, start=1):
        record(operator=name, implementation=", ".join(each.title for each in targets[:count]))
        result = operator.compare(trial.run(target, arguments), arguments)
        require_right(result, f"{trial.case.name} on {target.title}")
    if reason := why_inconclusive(result):
        unsupported(reason)
