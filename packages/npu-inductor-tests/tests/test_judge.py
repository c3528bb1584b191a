"""The verdicts, with stand-ins for what torch.compile returns."""

import logging

import pytest
import torch
from torch._dynamo.exc import FailOnRecompileLimitHit
from torch._inductor.runtime.triton_heuristics import NoTritonConfigsError

from accel_testkit.outcomes import Fallback
from npu_inductor_tests import internals, judge
from npu_inductor_tests.timing import Timing

KERNEL = "kernel = async_compile.cpp_pybinding([], '')\nkernel()"
TABLE = torch.arange(4.0)


def select(table, index):
    return table.index_select(0, index)


def raising(message):
    def fail(*_):
        raise RuntimeError(message)

    return fail


@pytest.fixture
def judging(monkeypatch, tmp_path):
    def make(compiled, wrapper=KERNEL):
        def compile_whole(function):
            if wrapper:
                internals.graph_lowering().save_output_code(wrapper)
            return compiled

        monkeypatch.setattr(judge, "compile_whole", compile_whole)
        return judge.Judge(torch.device("cpu"), tmp_path, lambda **facts: None)

    return make


def test_a_wrong_answer_saves_inputs_and_code(judging, tmp_path):
    with pytest.raises(AssertionError, match="result: 1 of 1 elements differ"):
        judging(lambda *inputs: select(*inputs) + 1e-6).check(select, [TABLE, torch.tensor([1])])
    assert torch.equal(torch.load(tmp_path / "inputs.pt")[0], TABLE)
    assert (tmp_path / "generated_0.py").read_text() == KERNEL


def test_a_changed_input_fails(judging):
    def spoils(table, index):
        table[0] = 9
        return select(table, index)

    with pytest.raises(AssertionError, match="input 0 after the call"):
        judging(spoils).check(select, [TABLE, torch.tensor([1])])


def test_a_result_that_is_its_input_fails(judging):
    with pytest.raises(AssertionError, match="sharing of storage"):
        judging(lambda table: table).check(torch.clone, [TABLE])


def test_a_wrong_gradient_fails(judging):
    def doubles_gradient(table, index):
        return select(2 * table - table.detach(), index)

    with pytest.raises(AssertionError, match="gradient of input 0"):
        judging(doubles_gradient).check(select, [TABLE.clone().requires_grad_(), torch.tensor([1])])


def test_an_eager_run_is_no_pass(judging):
    with pytest.raises(AssertionError, match="Inductor was never called"):
        judging(select, wrapper=None).check(select, [TABLE, torch.tensor([1])])
    with pytest.raises(Fallback, match=r"calls aten\.index"):
        judging(select, f"{KERNEL}\naten.index()").check(select, [TABLE, torch.tensor([1])])


def test_what_the_simulator_cannot_interpret_is_unsupported(judging):
    compiled = raising("No valid configs: acl-sim cannot interpret `extension.flip` \nStack trace")
    with pytest.raises(pytest.skip.Exception, match=r"^acl-sim cannot interpret `extension.flip`$"):
        judging(compiled).check(select, [TABLE, torch.tensor([1])])


@pytest.mark.parametrize(
    ("compiled", "complaint"),
    [
        (lambda table, index: table[index], "accepted an index that eager refuses"),
        (raising("out of bounds: load outside its allocation"), "outside its allocation"),
        (raising("the compiler crashed"), "the compiler crashed"),
    ],
)
def test_only_an_index_check_counts_as_a_refusal(judging, compiled, complaint):
    inputs = [TABLE, torch.tensor([-1])]
    judging(raising("index out of bounds: 0 <= tmp0 < 4")).check_like_eager(select, inputs)
    judging(raising("error code is 507035")).check_like_eager(select, inputs)
    with pytest.raises((AssertionError, RuntimeError), match=complaint):
        judging(compiled).check_like_eager(select, inputs)


def test_a_refusal_that_the_autotuner_only_logs_counts(judging):
    def autotuning(cause):
        def run(*_):
            logging.getLogger(internals.AUTOTUNER_LOGGER).warning("PreRun [kernel] err: %s", cause)
            raise RuntimeError("All runtime block candidates for [kernel] are not runnable.")

        return run

    inputs = [TABLE, torch.tensor([-1])]
    judging(autotuning("error code is 507035")).check_like_eager(select, inputs)
    with pytest.raises(RuntimeError, match="not runnable"):
        judging(autotuning("the binary cannot be loaded")).check_like_eager(select, inputs)


def test_a_kernel_with_no_tiling_is_reported(judging):
    def compiled(*_):
        raise RuntimeError("compilation failed") from NoTritonConfigsError("ub overflow")

    facts, judged = {}, judging(compiled)
    judged.record = facts.update
    with pytest.raises(AssertionError, match="no tiling of a kernel compiles"):
        judged.check(select, [TABLE, torch.tensor([1])])
    assert facts == {"refused_kernels": 1}


def test_the_recompile_limit_is_an_error():
    compiled = judge.compile_whole(lambda table: table + 1, backend="eager")
    compiled(torch.ones(1))
    with torch._dynamo.config.patch(recompile_limit=1), pytest.raises(FailOnRecompileLimitHit):
        compiled(torch.ones(2))


def test_a_private_name_may_be_absent():
    assert internals.find("torch._inductor.moved.away", "name") is internals.ABSENT
    assert internals.find("torch._inductor.config", "moved_away") is internals.ABSENT


def test_one_slow_round_moves_neither_median_nor_spread():
    assert Timing.of([2.0] * 14 + [90.0]) == Timing(2.0, 0.0)
