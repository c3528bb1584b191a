import pytest

from npu_inductor_tests.wrappers import read_wrappers

TRITON = """
# Original ATen: [aten.gather]; target=torch.ops.aten.gather.default](args = ())
triton_unk_fused_gather_0 = async_compile.triton('triton_unk_fused_gather_0', '''
@heuristics(inductor_meta={'npu_kernel_type': 'simt_only'})
def triton_unk_fused_gather_0(): extension.index_put(torch.ops.aten.gather.default())
''', device_str='npu')
"""
CPP = "cpp_fused_gather_0 = async_compile.cpp_pybinding(['float*'], r'''code''')\n"
LAUNCH = "triton_unk_fused_gather_0.run(a, stream=s)"


def wrapper(kernels, *lines):
    return f"{kernels}def call(args):\n" + "".join(f"    {line}\n" for line in lines)


def test_names_in_comments_and_kernels_are_no_calls():
    evidence = read_wrappers([wrapper(TRITON, LAUNCH, "check(b, 'torch.ops.aten.gather.default')")])
    assert evidence.objection() is None
    assert evidence.kernels == ["triton_unk_fused_gather_0"]
    assert evidence.kernel_kinds == ["simt_only"]


def test_a_cpp_kernel_is_called_directly():
    assert read_wrappers([wrapper(CPP, "cpp_fused_gather_0(a)")]).objection() is None


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("b = torch.ops.aten.gather.default(a, 0, i)", "aten.gather"),
        ("b = torch.ops.aten._unsafe_index.Tensor(a, [i])", "aten._unsafe_index"),
        ("aten.index_put_(a, [i], v, False)", "aten.index_put_"),
        ("aten.scatter_reduce_.two(a, 0, i, v)", "aten.scatter_reduce_"),
        ("aten.put_(a, i, v)", "aten.put_"),
        ("b = torch.ops.npu.npu_scatter_nd_update.default(a)", "npu.npu_scatter_nd_update"),
    ],
)
def test_a_neighbours_kernel_does_not_hide_a_fallback(line, name):
    assert read_wrappers([wrapper(TRITON, LAUNCH, line)]).objection() == f"calls {name}"


def test_an_unrelated_aten_call_is_no_fallback():
    line = "b = torch.ops.aten.compute_output.default(a)"
    assert read_wrappers([wrapper(TRITON, LAUNCH, line)]).objection() is None


@pytest.mark.parametrize(
    "wrappers", [[], [wrapper(TRITON, "pass")], [wrapper(TRITON, LAUNCH), wrapper("", "pass")]]
)
def test_every_graph_must_launch_a_kernel(wrappers):
    assert read_wrappers(wrappers).objection() == "launches no generated kernel"
