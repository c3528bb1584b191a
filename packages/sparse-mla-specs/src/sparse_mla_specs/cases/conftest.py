"""Nothing here imports torch until the device is proved: on a broken node that import fails."""

import functools
import math

import pytest

import sparse_mla_specs as mla
from accel_testkit import CannotRun, current_run, unsupported
from sparse_mla_specs.suite import memory_limit, tests_sparse_flash_mla


@functools.cache
def current_target():
    from sparse_mla_specs.kernels.targets import choose_target

    return choose_target(current_run())


@functools.cache
def current_operators():
    from sparse_mla_specs.operators.targets import choose_operators

    return choose_operators(current_run())


def pytest_accel_probe(run):
    from sparse_mla_specs.spec.chips import CHIPS

    served = [target for targets in current_operators().values() for target in targets]
    found = {"served": ", ".join(dict.fromkeys(target.title for target in served)) or "none"}
    if tests_sparse_flash_mla(run):
        target = current_target()
        return found | {
            "operator": target.name,
            "rules": target.model.title,
            "release": target.release,
        }
    if not served:
        raise CannotRun("this CANN has no SparseFlashMla, and no server's operators were found")
    return found | {"rules": CHIPS[served[0].chip].title}


def pytest_ignore_collect(collection_path):
    run = current_run()
    options, name = run.options, collection_path.name
    if collection_path.suffix != ".py":
        return None
    if name == "test_operators.py":
        # For the predecessor, a file holds rows of sparse_flash_mla.
        return not current_operators() or bool(options["cases"] and tests_sparse_flash_mla(run))
    if name == "test_layer.py":
        names = current_operators().keys()
        return not names > {"compressor", "quant_lightning_indexer"}
    if not tests_sparse_flash_mla(run):
        return True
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
def operators():
    return current_operators()


@pytest.fixture
def require_right(artefacts):
    """Fails unless a comparison passed, and then leaves a heat map."""

    def require(result, title):
        if result:
            return
        if result.row_errors is not None:
            picture = mla.heat_map(result.row_errors, title)
            (artefacts / "errors.svg").write_text(picture, encoding="utf-8")
        raise AssertionError(result.summary)

    return require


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
def judge(target, run, record, require_right):
    def judge_outputs(case, outputs, arguments):
        criterion = run.options["compare"] or "strict"
        result = mla.compare(outputs, arguments, criterion, tile_size=target.model.key_block)
        # JSON has no infinity.
        metrics = {key: v if math.isfinite(v) else str(v) for key, v in result.metrics.items()}
        dtype = str(arguments["q"].dtype).removeprefix("torch.")
        record(mode=case.meta_call().mode, dtype=dtype, **metrics)
        require_right(result, case.name)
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
