"""The rows of the file given with --cases."""

import pytest

from accel_testkit import UsageError, current_run
from sparse_mla_specs import CaseFileError, read_cases
from sparse_mla_specs.generation.relations import differing_samples
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.suite import memory_limit

try:
    CASES = read_cases(current_run().options["cases"], memory_limit(current_run()))
except CaseFileError as error:
    raise UsageError(str(error)) from None


@pytest.mark.parametrize("case", CASES)
def test_row(target, inputs, judge, case):
    arguments = inputs(case)
    outputs = target(arguments)
    judge(case, outputs, arguments)
    if differing := differing_samples(Call(**arguments), outputs[0], case.recipe.related):
        raise AssertionError(differing)
