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
    return {"operator": target.name, "rules": target.model.title}


def pytest_ignore_collect(collection_path):
    options = current_run().options
    if collection_path.suffix != ".py":
        return None
    if collection_path.name == "test_case_file.py":
        return not options["cases"]
    # A user's kernel is handed our schedule, so there is no metadata of theirs to judge.
    return bool(options["cases"] or (options["op"] and collection_path.name == "test_metadata.py"))


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, mla.Case) else None


@pytest.fixture
def target():
    return current_target()


@pytest.fixture
def inputs(target, run):
    """Draws a case's arguments, unless the chip does not accept it."""

    def draw(case):
        if refusal := target.refusal(case):
            unsupported(refusal)
        try:
            return case.inputs(run.seed, memory_limit(run))
        except mla.MemoryLimitError as error:
            unsupported(str(error))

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
        record(mode=case.sketch().mode, dtype=dtype, **metrics)
        if not result and result.row_errors is not None:
            picture = mla.heat_map(result.row_errors, case.name)
            (artefacts / "errors.svg").write_text(picture, encoding="utf-8")
        if not result:
            raise AssertionError(result.summary)

    return judge_outputs


@pytest.fixture
def check(target, inputs, judge):
    def check_case(case):
        arguments = inputs(case)
        judge(case, target(arguments), arguments)

    return check_case
