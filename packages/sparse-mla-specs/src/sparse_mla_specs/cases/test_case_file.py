"""The rows of the file given with --cases."""

import pytest

from accel_testkit import UsageError, current_run
from sparse_mla_specs import CaseFileError, read_cases
from sparse_mla_specs.cli import memory_limit

try:
    CASES = read_cases(current_run().options["cases"], memory_limit(current_run()))
except CaseFileError as error:
    raise UsageError(str(error)) from None


@pytest.mark.parametrize("case", CASES)
def test_row(check, case):
    check(case)
