"""The rows of the file given with --cases."""

import pytest
import torch

from accel_testkit import UsageError, current_run, unsupported
from sparse_mla_specs import CaseFileError, compare, read_cases, sparse_flash_mla
from sparse_mla_specs.generation.relations import differing_samples, same_bits, sample_rows
from sparse_mla_specs.judging.strict import why_inconclusive
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.suite import memory_limit

OPTIONS = current_run().options
try:
    CASES = read_cases(OPTIONS["cases"], memory_limit(current_run()), sheet=OPTIONS["sheet"])
except CaseFileError as error:
    raise UsageError(str(error)) from None


def first_row_with(relation, target):
    """Return the first row that the chip takes and that has such a sample, and the sample."""
    return next(
        (case, seeded.sample)
        for case in CASES
        for seeded in case.recipe.seeded
        if seeded.relation == relation and not target.refusal(case)
    )


def exact_rows(arguments, sample):
    return sample_rows(
        Call(**arguments), sparse_flash_mla(**arguments, rounding="exact")[0], sample
    )


@pytest.mark.parametrize("case", CASES)
def test_row(request, target, inputs, judge, case):
    arguments = inputs(case)
    if case.recipe.seeded:
        target = request.getfixturevalue("consistent_target")
    outputs = target.with_split_rows(False)(arguments)
    result = judge(case, outputs, arguments)
    call = Call(**arguments)
    if differing := differing_samples(call, outputs[0], case.recipe.related):
        raise AssertionError(differing)
    compare_with_other_rows(target, inputs, case, call, outputs)
    strict = result if OPTIONS["compare"] in (None, "strict") else compare(outputs, arguments)
    if reason := why_inconclusive(strict):
        unsupported(reason)


def compare_with_other_rows(target, inputs, case, call, outputs):
    for seeded in case.recipe.seeded:
        other, other_sample = first_row_with(seeded.relation, target)
        if other is case:
            continue
        other_arguments = inputs(other)
        theirs = sample_rows(Call(**other_arguments), target(other_arguments)[0], other_sample)
        if same_bits(sample_rows(call, outputs[0], seeded.sample), theirs):
            continue
        pair = f"{seeded.sample} and {other_sample} of {other.name} share batch_seed {seeded.seed}"
        here, there = (
            exact_rows(vars(call), seeded.sample),
            exact_rows(other_arguments, other_sample),
        )
        if here.shape != there.shape or not torch.allclose(here, there, rtol=1e-9, atol=1e-11):
            unsupported(f"the outputs are right; {pair}, but differ in lengths or attributes")
        raise AssertionError(f"{pair}, but their outputs are not bit-identical")
