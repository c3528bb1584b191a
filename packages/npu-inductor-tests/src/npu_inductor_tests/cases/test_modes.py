"""INDUCTOR_INDIRECT_MEMORY_MODE must decide the kind of kernel."""

import pytest

from npu_inductor_tests.problems import Problem
from npu_inductor_tests.suite import OTHER_MODES


@pytest.mark.configurations(*OTHER_MODES)
@pytest.mark.level("quick")
@pytest.mark.parametrize("name", ["gather", "index_put"])
def test_mode_decides_the_kernel(judge, name, configuration):
    problem = Problem(name)
    evidence = judge.compare(problem.function(), problem.inputs())
    if configuration == "fallback":
        assert evidence.fallbacks, f"{name} was compiled although the mode is fallback"
    judge.conclude(evidence)
    assert configuration in evidence.kernel_kinds, f"the kernels are {evidence.kernel_kinds}"
