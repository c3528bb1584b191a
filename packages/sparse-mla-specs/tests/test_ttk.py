"""Drives the plugin as TTK's source does. TTK itself is not involved."""

import ast
import importlib.util
import inspect
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch

import sparse_mla_specs
from sparse_mla_specs import (
    ArgumentError,
    check_metadata,
    make_case,
    metadata_arguments,
    register_cpu_operator,
)
from sparse_mla_specs.spec.signature import (
    ACLNN_API,
    ATTRIBUTES,
    LAYOUT_PAIRS,
    METADATA_API,
    MODES,
    PARAMETERS,
    TENSORS,
    TORCH_API,
    aclnn_name,
)

PLUGIN = Path(sparse_mla_specs.__file__).with_name("ttk") / "plugin.py"
OPERATORS = torch.ops.cann_ops_transformer
register_cpu_operator()


def load(api):
    """Find the class in the source, then run the file outside any package and `sys.modules`."""
    (literal,) = (
        node.value
        for node in ast.parse(PLUGIN.read_text()).body
        if isinstance(node, ast.Assign) and node.targets[0].id == "__spec__"
    )
    spec = importlib.util.spec_from_file_location("ttk_test_spec_plugin", PLUGIN)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, ast.literal_eval(literal)[api])


def to_numpy(tensor):
    if tensor is not None and tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return None if tensor is None else tensor.numpy()


class Driver:
    """One case. Every hook comes from a newly loaded plugin, so none can lean on another."""

    def __init__(self, case, api=TORCH_API, metadata_size=1024, give_lengths=True, **extras):
        self.api = api
        self.tensors = dict.fromkeys(TENSORS)
        self.tensors |= {name: spec.allocate().fill_(7) for name, spec in case.tensors.items()}
        if metadata_size:
            self.tensors["metadata"] = torch.ones(metadata_size, dtype=torch.int32)
        defaults = {"topk_value_mode": 1}
        self.arguments = self.tensors | defaults | dict(case.attributes)
        self.extras = {"testcase_name": case.name, "tensor_formats": None, "S1": 3, **extras}
        if give_lengths:
            self.extras |= {f"{name}_values": v for name, v in case.recipe.values.items()}

    def hook(self, name):
        function = getattr(load(self.api), name)
        if self.api == ACLNN_API:
            return function(*(self.arguments[key] for key in PARAMETERS), None, None, **self.extras)
        return function(self.arguments["q"], **self.keywords(), **self.extras)

    def keywords(self):
        return {name: value for name, value in self.arguments.items() if name != "q"}

    def run(self, spoil=lambda out: None):
        assert self.hook("customize_inputs") is None
        for name, tensor in (self.hook("npu_preprocess") or {}).items():
            assert name == ("metadataOptional" if self.api == ACLNN_API else "metadata")
            self.arguments["metadata"] = tensor
        check_metadata(self.arguments["metadata"], **metadata_arguments(self.arguments))
        outputs = OPERATORS.sparse_flash_mla(self.arguments["q"], **self.keywords())
        spoil(outputs[0])
        rename = aclnn_name if self.api == ACLNN_API else str
        attributes = {rename(name): self.arguments[name] for name in ATTRIBUTES} | self.extras
        context = SimpleNamespace(input_tensors=list(self.tensors.values()), attributes=attributes)
        batch = {key: value for key, value in self.extras.items() if key.startswith("batch_")}
        arrays = map(to_numpy, [*outputs, *self.hook("golden")])
        return load(self.api).compare(*arrays, compare_context=context, **batch)


def small(mode="CSA", **options):
    return make_case("small", mode, [3, 2], [700, 130], heads=4, cmp_topk=64, **options)


def verdicts(results):
    return [result["pass"] for result in results]


@pytest.mark.parametrize("layouts", LAYOUT_PAIRS, ids="-".join)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("api", "give_lengths"), [(TORCH_API, False), (ACLNN_API, True)])
def test_whole_protocol(api, give_lengths, mode, layouts):
    case = small(mode, layout_q=layouts[0], layout_kv=layouts[1], page_gap=10, padding=1)
    driver = Driver(case, api, give_lengths=give_lengths)
    assert verdicts(driver.run()) == [True, True]
    assert driver.hook("golden")[0].float().abs().max() > 0.01


@pytest.mark.parametrize("api", [TORCH_API, ACLNN_API])
def test_metadata_of_dynamic_shape_is_returned(api):
    assert verdicts(Driver(small(), api, metadata_size=None).run()) == [True, True]


def test_metadata_slot():
    driver = Driver(small(), metadata_size=2048)
    driver.hook("customize_inputs")
    with pytest.raises(ArgumentError, match=r"shape \(2048,\), but this device's has \(1024,\)"):
        driver.hook("npu_preprocess")
    driver.tensors["metadata"][5] = 3
    assert driver.hook("npu_preprocess") is None
    assert driver.tensors["metadata"].sum() == 3
    assert "context" not in inspect.signature(load(TORCH_API).npu_preprocess).parameters


def test_golden_follows_replayed_inputs_and_the_chip():
    driver = Driver(small(ori_mask_mode=0))
    driver.hook("customize_inputs")
    first = driver.hook("golden")[0]
    driver.extras["short_soc_version"] = "Ascend910B"
    assert not torch.equal(driver.hook("golden")[0], first)
    driver.arguments |= small(ori_mask_mode=0).inputs(seed=5)
    want = sparse_mla_specs.sparse_flash_mla(**driver.arguments, tile_size=512)
    assert all(map(torch.equal, driver.hook("golden"), want))


def test_numpy_inputs_are_written_in_place():
    driver = Driver(small(), ACLNN_API, input_ranges=((3, 4),))
    driver.arguments |= {name: to_numpy(tensor) for name, tensor in driver.tensors.items()}
    driver.hook("customize_inputs")
    assert 3 <= driver.tensors["q"].min() < driver.tensors["q"].max() <= 4


@pytest.mark.parametrize(
    ("criterion", "passes"),
    [(None, False), ("strict", False), ("stat_rel_err", False), ("operator", True)],
)
def test_one_nan(criterion, passes):
    def spoil(out):
        out[4, 2, 0] = math.nan

    result = Driver(small(), **{"criterion": criterion} if criterion else {}).run(spoil)[0]
    assert result["pass"] is passes
    assert passes or "batch 1, token 1, head 2" in result["error_info"]


def test_absent_outputs():
    results = Driver(small(return_softmax_lse=False)).run()
    assert results[1] == {"pass": True, "precision": "SUPPRESSED"}
    compare, ones = load(TORCH_API).compare, np.ones(4, np.float16)
    assert compare(ones, ones) == [{"pass": True, "precision": 100.0}]
    assert compare(None, ones)[0]["precision"] == "NO_OUTPUT"
    assert verdicts(compare(ones)) == [False]


@pytest.mark.parametrize(
    ("axes", "slices"),
    [((0,), [[(0, 1, 1), (2, 3, 1)]]), ((0, 1), [[(0, 1, 1), (2, 3, 1)], [(1, 3, 1), (1, 3, 1)]])],
)
def test_related_samples_must_be_bit_identical(axes, slices):
    def last_bit(out):
        out.view(torch.int16)[-1, 0, 0] ^= 1

    case = make_case("related", "CSA", [3, 1, 3], [500, 40, 500], heads=4, cmp_topk=32)
    seeds = [(9, 9)] * len(axes)
    driver = Driver(case, batch_axis=[axes], batch_slice_info=[slices], batch_seed=[seeds])
    assert verdicts(driver.run()) == [True, True, True]
    assert verdicts(driver.run(last_bit)) == [True, True, False]


@pytest.mark.parametrize("values", [{}, {"cu_seqlens_q_values": [0, 2, 2, 7]}])
def test_metadata_spec(values):
    sizes = {"cu_seqlens_q": 4, "seqused_ori_kv": 3, "seqused_cmp_kv": 3, "cmp_residual_kv": 3}
    keywords = {name: torch.full((size,), -5, dtype=torch.int32) for name, size in sizes.items()}
    keywords |= {"layout_q": "TND", "layout_kv": "PA_BBND", "cmp_ratio": 4, "cmp_topk": None}
    load(METADATA_API).customize_inputs(64, 1, 512, **keywords, **values, testcase_name="m")
    assert keywords["cu_seqlens_q"].tolist() == values.get("cu_seqlens_q_values") or not values
    restored = keywords["seqused_cmp_kv"] * 4 + keywords["cmp_residual_kv"]
    assert torch.equal(restored, keywords["seqused_ori_kv"])
    assert OPERATORS.sparse_flash_mla_metadata(64, 1, 512, **keywords)[0] == 1


def test_failed_import_names_stage_module_and_cause(monkeypatch):
    monkeypatch.setitem(sys.modules, "sparse_mla_specs.ttk.compare", None)
    expected = "stage=compare; module=sparse_mla_specs.ttk.compare; original error: ModuleNotFound"
    with pytest.raises(RuntimeError, match=expected):
        load(TORCH_API)


def test_registered_schema_is_the_operators():
    arguments = OPERATORS.sparse_flash_mla.default._schema.arguments
    assert tuple(argument.name for argument in arguments) == PARAMETERS
    assert [argument.kwarg_only for argument in arguments] == [False] + [True] * 27
    assert OPERATORS.sparse_flash_mla_metadata(8, 1, 512, batch_size=1, max_seqlen_q=1)[0] == 1


def test_samples_of_different_cases_that_share_a_seed_get_equal_outputs():
    def last_sequence(name, batch):
        case = make_case(name, "CSA", [2] * batch, [300] * batch, heads=4, cmp_topk=32)
        slices = [[[(batch - 1, batch, 1)]]]
        driver = Driver(case, batch_axis=[(0,)], batch_slice_info=slices, batch_seed=[[(7,)]])
        driver.hook("customize_inputs")
        return driver.hook("golden")[0][-2:]

    assert torch.equal(last_sequence("alone", 1), last_sequence("among others", 3))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("bound", [2, 10])
def test_a_right_kernel_meets_the_tolerance_on_promoted_inputs(dtype, bound):
    """TTK's mix_tolerance: 99% of the elements within 2^-6 or 2^-9, absolute plus relative."""
    driver = Driver(small(dtype=dtype), ACLNN_API, input_ranges=((-bound, bound),))
    driver.hook("customize_inputs")
    out = sparse_mla_specs.tiled_sparse_flash_mla(**driver.arguments, chip="a2")[0]
    driver.arguments |= {name: driver.tensors[name].float() for name in ("q", "ori_kv", "cmp_kv")}
    golden = driver.hook("golden")[0]
    assert load(ACLNN_API).tolerance[str(dtype).removeprefix("torch.")] == {
        "standard": "mix_tolerance"
    }
    limit = 2 * torch.finfo(dtype).eps
    assert torch.isclose(out.float(), golden, rtol=limit, atol=limit).float().mean() >= 0.99


def test_hca_may_mix_both_pools_in_a_tile():
    case = make_case("mixed", "HCA", [4], [8192])
    driver = Driver(case, short_soc_version="Ascend910B")
    driver.hook("customize_inputs")
    arguments = driver.arguments
    mixed = sparse_mla_specs.sparse_flash_mla(**arguments, tile_size=512, mixed_tiles=True)
    separate = driver.hook("golden")
    assert not sparse_mla_specs.operator_criterion(mixed[0], separate[0])
    assert sparse_mla_specs.compare(mixed, arguments, "guarded", tile_size=512)
    context = SimpleNamespace(
        input_tensors=list(driver.tensors.values()), attributes=case.attributes
    )
    results = load(TORCH_API).compare(*mixed, *separate, compare_context=context)
    assert verdicts(results) == [True, True]


def test_the_operators_criterion_gets_a_rounded_golden_though_ttk_widens_the_inputs():
    driver = Driver(small(), criterion="operator")
    driver.hook("customize_inputs")
    arguments = {name: driver.arguments[name] for name in PARAMETERS if name in driver.arguments}
    outputs = sparse_mla_specs.tiled_sparse_flash_mla(**arguments)
    wide = {name: arguments[name].float() for name in ("q", "ori_kv", "cmp_kv")}
    context = SimpleNamespace(
        input_tensors=[arguments.get(name) for name in TENSORS],
        attributes={**small().attributes, "criterion": "operator"},
    )
    goldens = load(TORCH_API).golden(**arguments | wide)
    assert load(TORCH_API).compare(*outputs, *goldens, compare_context=context)[0]["pass"]
