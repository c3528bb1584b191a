import math
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
import torch

from sparse_mla_specs import (
    compare,
    heat_map,
    make_case,
    operator_criterion,
    sparse_flash_mla,
    stat_rel_err,
)

INPUTS = make_case("c", "CSA", [30, 0, 20], [3000, 9, 700], heads=8, padding=1).inputs()


@pytest.fixture
def outputs():
    return sparse_flash_mla(**INPUTS)


def ones_but(count, value, size=1000):
    values = np.ones(size, np.float32)
    values[:count] = value
    return values


@pytest.mark.parametrize(
    ("actual", "passes"),
    [
        (ones_but(5, math.nan), True),
        (ones_but(5, 1e30), True),
        (ones_but(6, math.nan), False),
        (ones_but(1000, 1.005), True),
        (ones_but(1000, 1.0051), False),
        (ones_but(1000, 1 + 2**-7).astype(ml_dtypes.bfloat16), True),
        (ones_but(1000, 1 + 2**-7).astype(np.float16), False),
        (np.ones(999, np.float32), False),
    ],
)
def test_operator_criterion(actual, passes):
    assert operator_criterion(actual, np.ones(1000, np.float32)).passed is passes


@pytest.mark.parametrize(
    ("actual", "golden", "passes"),
    [
        (ones_but(1, 1 + 9 * 2**-13), ones_but(0, 0), True),
        (ones_but(1, 1 + 11 * 2**-13), ones_but(0, 0), False),
        (ones_but(1000, 1 + 2**-12), ones_but(0, 0), False),
        (ones_but(1, 1 + 9 * 2**-10).astype(np.float16), ones_but(0, 0), True),
        (ones_but(1, 1 + 11 * 2**-7).astype(ml_dtypes.bfloat16), ones_but(0, 0), False),
        (ones_but(1, math.nan), ones_but(0, 0), False),
        (ones_but(1, math.inf), ones_but(1, -math.inf), False),
        (ones_but(1, math.inf), ones_but(1, math.inf), True),
        (ones_but(1000, math.nan), ones_but(1000, math.nan), True),
        (ones_but(1, 1e-9), ones_but(1, 0), False),
    ],
)
def test_stat_rel_err(actual, golden, passes):
    assert stat_rel_err(actual, golden).passed is passes


@pytest.mark.parametrize("value", [math.nan, math.inf, 3.0])
def test_one_bad_element_fails_all_but_the_operators_criterion(outputs, value):
    outputs[0][35, 6, 100] = value
    assert compare(outputs, INPUTS, "operator")
    for criterion in ("strict", "guarded", "stat_rel_err"):
        result = compare(outputs, INPUTS, criterion)
        assert not result
        assert "batch 2, token 3, head 6" in result.summary
        assert (result.row_errors > 1).nonzero().tolist() == [[35, 6]]


def test_stat_rel_err_names_the_row_that_broke_its_own_limit(outputs):
    out = outputs[0]
    out[3, 1, out[3, 1].abs().argmax()] *= 1.03
    out[35, 6, out[35, 6].abs().argmin()] *= 1.2
    result = compare(outputs, INPUTS, "stat_rel_err")
    assert "batch 2, token 3, head 6" in result.summary
    assert (result.row_errors > 1).nonzero().tolist() == [[35, 6]]


def test_strict_accepts_any_honest_rounding():
    out, lse = sparse_flash_mla(**INPUTS, rounding="exact")
    assert compare((out.bfloat16(), lse.float()), INPUTS)
    assert compare(sparse_flash_mla(**INPUTS, tile_size=16), INPUTS)


def test_strict_checks_the_lse(outputs):
    outputs[1][0, 2, 1] += 2e-4
    assert "batch 0, token 2, head 1: softmax_lse is" in compare(outputs, INPUTS).summary


def test_strict_sees_a_small_bias_in_one_row(outputs):
    outputs[0][7, 0] *= 1.015
    assert "token 7, head 0: attn_out has an RMS error" in compare(outputs, INPUTS).summary


@pytest.mark.parametrize("output", [0, 1])
def test_padding_must_be_exactly_zero(outputs, output):
    outputs[output].view(len(INPUTS["q"]), -1)[30, 0] = 1e-30
    assert "batch 0, token 30, head 0" in compare(outputs, INPUTS).summary


def test_nan_in_the_inputs_must_reach_the_output():
    poisoned = INPUTS | {"q": INPUTS["q"].clone()}
    poisoned["q"][0, 0, 0] = math.nan
    assert compare(sparse_flash_mla(**poisoned), poisoned)
    assert not compare(sparse_flash_mla(**INPUTS), poisoned)


def test_wrong_forms_are_named(outputs):
    out, lse = outputs
    assert "expected the pair" in compare(out, INPUTS).summary
    assert "attn_out is torch.float32" in compare((out.float(), lse), INPUTS).summary
    assert "instead of torch.float32 (1, 53, 8)" in compare((out, lse[0]), INPUTS).summary
    assert "softmax_lse is a NoneType" in compare((out, None), INPUTS).summary


def test_heat_map_keeps_a_lone_error_and_a_hostile_title():
    errors = torch.zeros(5000, 128)
    errors[4999, 0] = math.inf
    root = ElementTree.fromstring(heat_map(errors, "<script>&\x01"))
    paths = {path.get("fill"): path.get("d") for path in root.iterfind(".//{*}path")}
    assert paths["#000000"] == "M127 0h1v1h-1z"
    assert root.find("{*}text").text == "<script>&"
