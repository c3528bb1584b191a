"""What a card refuses, and the rows that say so."""

import json
import re

import pytest

from acl_sim.operators import OPERATORS, op
from acl_sim.operators.row.binding import undeclared_parameters
from acl_sim.operators.row.facts import DTYPES, FAMILIES, facts_of
from acl_sim.toolkit.compiler import NATIVE

ACLNN_ROWS = [row for row in OPERATORS.values() if row.name.startswith("aclnn")]
REFUSED_ON_910B = {
    "max of int32": "aclnnMaxDim: self is int32, but Ascend910B takes float32, float16, int64,",
    "max of int32 again": "161002",
    "product of int32": "self is int32",
    "product of unlike shapes": "their k axes must be equal",
    "index of complex64": "aclnnIndex: self is complex64",
    "add at rank 9": "aclnnAdd: self has 9 dimensions, but Ascend910B takes at most 8",
    "copy at rank 9": "aclnnInplaceCopy: selfRef has 9 dimensions",
    "padding mask": "561103",
    "small causal mask": "sparseMode 3 takes [[2048, 2048]]",
    "large heads": "the head size 784, but may have at most 768",
    "prefix": "aclnnFlashAttentionScore with sparseMode=5 is not modelled",
    "window of integers": "aclnnInplaceCos: inputRef is int64",
    "sigmoid_ of int32": "aclnnInplaceSigmoid: selfRef is int32",
    "exp_ of int64": "the result is float32, which cannot be cast to selfRef's int64",
    "put float32 into float16": "selfRef and values must have one type",
    "unlike weight and bias": "must have one type, but got float32 and float16",
    "argmin of nothing": "a card refuses aclnnArgMin",
    "short gamma": "a card refuses aclnnRmsNorm",
    "wrong channels": "to have 2 channels, but got 3",
    "short lengths": "actualSeqLengthsKv has 2 entries, but the batch has 3",
    "short table": "561002",
    "narrow table": "blockTable has the shape [3, 1], but needs [3, at least 2]",
    "in a capture": "self is int32",
}


def test_a_910b_refuses_these_calls_and_no_others(simulator):
    outcome = simulator.outcome("rules.py", "--check")
    errors = {name: text for name, text in outcome["errors"].items() if text}
    assert errors.keys() == REFUSED_ON_910B.keys()
    assert {
        name: errors[name] for name, part in REFUSED_ON_910B.items() if part not in errors[name]
    } == {}
    assert outcome["workspaces"] == {
        "plain": [0, 0],
        "strided": [512, 0],
        "bfloat16": [512, 0],
        "too small": [512, 161002],
    }


def test_a_950_takes_more(simulator):
    outcome = simulator.outcome("rules.py", "--soc", "950")
    assert outcome["errors"]["max of int32"] is None
    assert outcome["errors"]["index of complex64"] is None
    assert "Ascend950 takes at most 8" in outcome["errors"]["add at rank 9"]
    assert outcome["workspaces"]["bfloat16"] == [0, 0]


def test_lenient_warns_once_and_still_fails_what_is_not_modelled(simulator):
    done = simulator.program("rules.py", "--lenient")
    errors = json.loads(done.stdout.splitlines()[-1])["errors"]
    assert [name for name, text in errors.items() if text] == ["prefix"]
    assert done.stderr.count("warning: a card would refuse aclnnMaxDim: self is int32") == 1


def test_a_result_is_not_narrowed_even_under_lenient(simulator):
    program = "import torch; print(torch.hann_window(8, device='npu').cpu())"
    done = simulator.python(program, "--lenient")
    assert "inputRef is int64, which cannot hold its float32 result" in done.stderr
    assert "aclnnMuls truncates its float32 product to int64, as a card does" in done.stderr
    assert done.returncode == 1


def test_nine_in_ten_operators_have_type_and_rank_rules():
    def is_covered(row, family):
        limits = [each for (_, chip), each in facts_of(row).limits.items() if chip == family]
        has_rank = any(each.max_rank or each.max_strided_rank for each in limits)
        return has_rank and any(each.dtypes for each in limits)

    covered = [row for row in ACLNN_ROWS if all(is_covered(row, each) for each in FAMILIES[:3])]
    assert len(covered) >= 0.9 * len(ACLNN_ROWS)


def test_the_older_chips_take_no_bfloat16():
    for row in ACLNN_ROWS:
        for (_, family), limits in facts_of(row).limits.items():
            assert family not in ("310P", "910A") or "bfloat16" not in limits.dtypes


def test_no_argument_is_ignored_unsaid():
    assert {
        name: unsaid for name, row in OPERATORS.items() if (unsaid := undeclared_parameters(row))
    } == {}


def test_signatures_have_the_vendors_names():
    for row in ACLNN_ROWS:
        is_derived = row.name.replace("Inplace", "") in OPERATORS and "Inplace" in row.name
        if not is_derived:
            assert [each.name.rstrip("_") for each in row.parameters] == facts_of(row).parameters


def test_the_bridge_and_the_table_name_types_alike():
    source = (NATIVE / "bridge" / "descriptors.cpp").read_text()
    assert {
        name: int(code) for code, name in re.findall(r'types\[(\d+)\] = \{"(\w+)"', source)
    } == DTYPES


@pytest.mark.parametrize(
    ("signature", "options", "message"),
    [
        ("x: Tensr, out", {}, "'x: Tensr' is not a name with one of the types"),
        ("x, x, out", {}, "two parameters have the same name"),
        ("x, out", {"only": {"mode": [0]}}, "the signature has no mode"),
        ("x, out", {"dtypes": {"x": ["half"]}}, "half is not one of the types"),
    ],
)
def test_a_bad_row_names_its_fault(signature, options, message):
    with pytest.raises(ValueError, match=message):
        op("Mine", signature, "x", **options)


@pytest.mark.parametrize("name", ["aclnnRmsNorm", "npu_rms_norm", "torch_npu.npu_rms_norm"])
def test_ops_shows_what_an_operator_takes(simulator, name):
    shown = simulator.command("ops", name).stdout
    assert "aclnnRmsNorm(x, gamma, epsilon, yOut, rstdOut)" in shown
    assert "910B, 910_93, 950: float32, float16, bfloat16" in shown


def test_ops_lists_what_is_missing_and_corrects_a_name(simulator):
    missing = {
        line.split()[0] for line in simulator.command("ops", "--missing").stdout.splitlines()
    }
    assert "aclnnPdist" in missing
    assert not missing & OPERATORS.keys()
    done = simulator.command("ops", "aclnnRmsNrom")
    assert (done.returncode, "did you mean aclnnRmsNorm" in done.stderr) == (2, True)
