"""The served operators: goldens, comparisons, the codec, case files and the plugin."""

import csv
from dataclasses import replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch
from operator_faults import FAULTS
from test_ttk import load

import sparse_mla_specs as mla
from sparse_mla_specs.kernels.namespaces import find_operators
from sparse_mla_specs.operators.attention.codec import LAYOUTS
from sparse_mla_specs.operators.compressor.trials import in_chunks
from sparse_mla_specs.operators.table import OPERATORS
from sparse_mla_specs.operators.targets import cpu_target
from sparse_mla_specs.ttk.operator_rows import read_operator_cases


def trial_of(target, name):
    return next(trial for trial in target.operator.trials(target.chip) if trial.case.name == name)


def verdict(target, trial):
    arguments = target.operator.inputs(trial.case)
    assert target.operator.broken_rule(arguments, target.chip) is None
    return target.operator.compare(trial.run(target, arguments), arguments)


@pytest.mark.parametrize("name", [name for name in OPERATORS if "a3" in OPERATORS[name].chips])
def test_the_cpu_kernels_pass_on_an_atlas(name):
    """The suite's own session runs a 950's cases."""
    target = cpu_target(name, "a3")
    trials = target.operator.trials("a3")
    for trial in trials[:1] if name == "compressor" else trials:
        assert (result := verdict(target, trial)), f"{trial.case.name}: {result.summary}"


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    fault = FAULTS[name]
    target = replace(cpu_target(fault.operator, fault.chip), function=fault.function)
    assert not verdict(target, trial_of(target, fault.case))


def test_any_order_of_a_right_list_passes():
    target = cpu_target("quant_lightning_indexer", "a3")
    arguments = target.operator.inputs(trial_of(target, "ragged").case)
    lists = mla.quant_lightning_indexer(**arguments)[0]
    lists[0] = lists[0].flip(-1)
    assert mla.compare_indices(lists, arguments)
    lists[0, 0, 0] = -1
    assert "holds -1 in place of" in mla.compare_indices(lists, arguments).summary


def test_the_compressors_golden_gives_the_same_in_single_steps():
    target = replace(cpu_target("compressor", "950"), function=mla.compressor)
    arguments = target.operator.inputs(trial_of(target, "chunks").case)
    for whole, stepped in zip(target(arguments), in_chunks([1], target, arguments), strict=True):
        torch.testing.assert_close(stepped, whole)


@pytest.mark.parametrize(
    ("layout", "values_at", "rope_at", "scales"),
    [
        ("sharedkv", 128, 0, bytes(range(124, 131))),
        ("mixed-1", 128, 0, bytes.fromhex("003e803e003f803f004080400041")),
        ("mixed-2", 0, 448, bytes(range(124, 131))),
    ],
)
def test_rows_bit_for_bit(layout, values_at, rope_at, scales):
    """Every finite e4m3 code, under the scales 1/8 to 8."""
    codes = np.resize(np.setdiff1d(np.arange(256), [0x7F, 0xFF]), (7, 64)).astype(np.uint8)
    codes = np.concatenate([np.full((7, 1), 0x7E, np.uint8), codes[:, 1:]], 1)
    values = (
        codes.view(ml_dtypes.float8_e4m3fn).astype(np.float32) * 2.0 ** np.arange(-3, 4)[:, None]
    )
    rope = np.linspace(-3, 3, 64).astype(ml_dtypes.bfloat16)
    keys = torch.tensor(np.concatenate([values.ravel(), rope.astype(float)])).bfloat16()
    row = bytearray(LAYOUTS[layout].width)
    for at, part in ((values_at, codes.tobytes()), (rope_at, rope.tobytes()), (576, scales)):
        row[at : at + len(part)] = part
    encoded = mla.encode_rows(keys, layout)
    assert encoded.numpy().tobytes() == row
    assert torch.equal(mla.decode_rows(encoded, layout).view(torch.int16), keys.view(torch.int16))


def test_in_mode_2_a_pages_scales_follow_all_its_rows():
    cache, row = torch.zeros(2, 4, 1, 584, dtype=torch.uint8), torch.ones(1, 584, dtype=torch.uint8)
    mla.write_rows(cache, torch.tensor([5]), row, "mixed-2")
    written = cache[1].flatten().nonzero().flatten().tolist()
    assert written == [*range(576, 2 * 576), *range(4 * 576 + 8, 4 * 576 + 16)]


WITHOUT_PLUGIN = ("sparse_attn_sharedkv", "npu_sparse_flash_mla")


@pytest.mark.parametrize("name", OPERATORS)
def test_a_parameter_table_and_a_ttk_table(name, tmp_path):
    target, path = cpu_target(name, OPERATORS[name].chips[0]), tmp_path / "cases.csv"
    path.write_text("B,S1,S2,N1,layout_kv,ori_win_left,ori_win_right\n2,2,300,64,PA_ND,127,0\n")
    if "n1" not in target.operator.required_columns:
        with pytest.raises(mla.CaseFileError, match=r"line 2, .* does not apply to this operator"):
            read_operator_cases(path, name, target.chip, 2**33)
        path.write_text("B,S1,S2\n2,2,300\n")
    (case,) = read_operator_cases(path, name, target.chip, 2**33)

    specs = [case.tensors.get(tensor) for tensor in target.operator.tensors]
    values = {f"{tensor}_values": values for tensor, values in case.recipe.values.items()}
    row = {
        "tensor_view_shapes": [spec and spec.shape for spec in specs],
        "tensor_dtypes": [spec and str(spec.dtype) for spec in specs],
        "attributes": {**case.attributes, **values},
    }
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    for each in (case, *read_operator_cases(path, name, target.chip, 2**33)):
        arguments = target.operator.inputs(each)
        assert target.operator.compare(target(arguments), arguments)


@pytest.mark.parametrize("name", [name for name in OPERATORS if name not in WITHOUT_PLUGIN])
def test_the_plugin(name):
    target, spec = cpu_target(name, "950"), load(f"torch.ops.{OPERATORS[name].homes[0]}")
    case = target.operator.trials("950")[0].case
    arguments = {tensor: each.allocate() for tensor, each in case.tensors.items()} | case.attributes
    values = {f"{tensor}_values": values for tensor, values in case.recipe.values.items()}
    spec.customize_inputs(**arguments, **values, testcase_name="one")
    goldens = spec.golden(**arguments)
    outputs = target(arguments)[: len(goldens)]
    tensors = [arguments.get(tensor) for tensor in target.operator.tensors]
    context = SimpleNamespace(input_tensors=tensors, attributes=case.attributes)
    assert spec.compare(*goldens, *goldens, compare_context=context)[0]["pass"]
    assert spec.compare(*outputs, *goldens, compare_context=context)[0]["pass"]
    outputs[0].view(-1)[0] += 1000
    assert not spec.compare(*outputs, *goldens, compare_context=context)[0]["pass"]


def test_an_operator_is_found_in_the_namespace_that_has_it():
    homes = ("npu.an_operator", "custom.an_operator")
    library = torch.library.Library("custom", "FRAGMENT")
    library.define("an_operator(Tensor x) -> Tensor")
    assert list(map(str, find_operators(homes, False))) == ["torch.ops.custom.an_operator"]
    assert not find_operators(homes, needs_metadata=True)
