"""Nothing here imports torch until the device is proved: on a broken node that import fails."""

import functools
import math

import pytest

import sparse_mla_specs as mla
from accel_testkit import current_run, unsupported
from sparse_mla_specs.suite import memory_limit


@functools.cache
def current_target():
    from sparse_mla_specs.kernels.targets import choose_target

    return choose_target(current_run())


def pytest_accel_probe(run):
    target = current_target()
    return {"operator": target.name, "rules": target.model.title, "release": target.release}


def pytest_ignore_collect(collection_path):
    run = current_run()
    options, name = run.options, collection_path.name
    if collection_path.suffix != ".py":
        return None
    if options["cases"] or name == "test_case_file.py":
        return not options["cases"] or name != "test_case_file.py"
    if name == "test_metadata.py":
        # A user's kernel is handed our schedule, and the predecessor's has another layout.
        return bool(options["op"]) or options["operator"] == "sparse_attn_sharedkv"
    if name == "test_graph.py":
        return bool(options["op"]) or run.device != "npu"
    return False


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, mla.Case) else None


@pytest.fixture
def target():
    return current_target()


@pytest.fixture
def inputs(target, run):
    """Draws a case's arguments, unless the chip does not accept it."""

    from sparse_mla_specs.kernels.sharedkv import inexpressible_lengths
    from sparse_mla_specs.spec.call import Call

    def draw(case, seed_offset=0):
        if case.unsupported:
            unsupported(case.unsupported)
        if not run.options["cases"]:
            case = case.for_chip(target.chip)
        if target.is_sharedkv:
            case = case.with_attributes(return_softmax_lse=False)  # Its README promises no LSE.
        if refusal := target.refusal(case):
            unsupported(refusal)
        try:
            arguments = case.inputs(run.seed + seed_offset, memory_limit(run))
        except mla.MemoryLimitError as error:
            unsupported(str(error))
        if target.is_sharedkv and (reason := inexpressible_lengths(Call(**arguments))):
            unsupported(reason)
        return arguments

    return draw


@pytest.fixture
def judge(target, run, record, artefacts):
    """Fails unless the outputs are right, and then leaves a heat map."""

    def judge_outputs(case, outputs, arguments):
        criterion = run.options["compare"] or "strict"
        result = mla.compare(outputs, arguments, criterion, tile_size=target.model.key_block)
        # JSON has no infinity.
        metrics = {key: v if math.isfinite(v) else str(v) for key, v in result.metrics.items()}
        dtype = str(arguments["q"].dtype).removeprefix("torch.")
        record(mode=case.meta_call().mode, dtype=dtype, **metrics)
        if not result and result.row_errors is not None:
            picture = mla.heat_map(result.row_errors, case.name)
            (artefacts / "errors.svg").write_text(picture, encoding="utf-8")
        if not result:
            raise AssertionError(result.summary)
        return result

    return judge_outputs


@pytest.fixture
def check(target, inputs, judge):
    def check_case(case):
        arguments = inputs(case)
        judge(case, target(arguments), arguments)

    return check_case


@pytest.fixture
def consistent_target(target):
    """The target, in the mode in which a sequence's result does not depend on its batch."""
    from sparse_mla_specs.kernels.targets import NoBatchConsistency, batch_consistent

    try:
        with batch_consistent(target) as consistent:
            yield consistent
    except NoBatchConsistency as error:
        unsupported(str(error))
