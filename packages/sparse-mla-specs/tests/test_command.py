import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import sparse_mla_specs
from accel_testkit import CannotRun, run_suite
from sparse_mla_specs import compare, make_case
from sparse_mla_specs.judging.criteria import CRITERIA
from sparse_mla_specs.kernels.targets import vendor_target
from sparse_mla_specs.spec.chips import CHIPS
from sparse_mla_specs.suite import CHOICES, SUITE

PACKAGE = Path(sparse_mla_specs.__file__).parent
EXAMPLE = PACKAGE / "example.csv"


@pytest.fixture
def suite(tmp_path):
    def run(*arguments):
        status = run_suite(SUITE, ["--device", "cpu", "--out", str(tmp_path), *map(str, arguments)])
        results = tmp_path / "results.json"
        return status, json.loads(results.read_text())["cases"] if results.exists() else []

    return run


def test_paths_are_printed_without_importing_torch():
    script = "import sys, sparse_mla_specs.suite as c; sys.modules['torch'] = None; c.main()"
    for flag in ("--plugin-path", "--standin-path", "--example-path"):
        printed = subprocess.check_output([sys.executable, "-c", script, flag], text=True)
        assert Path(printed.strip()).is_relative_to(PACKAGE)
        assert Path(printed.strip()).exists()


def test_choices_are_the_librarys():
    assert set(CHOICES["chip"]) == set(CHIPS)
    assert set(CHOICES["compare"]) == {"strict", *CRITERIA}


def test_a_users_faulty_kernel_is_located_and_drawn(suite, tmp_path):
    kernel = f"{Path(__file__).with_name('faults.py')}:OneNanRow"
    status, (case,) = suite("--op", kernel, "--cases", EXAMPLE, "-k", "csa_decode")
    assert (status, case["verdict"]) == (1, "fail")
    assert "batch 1, token 1, head 63: attn_out[0] is nan" in case["reason"]
    assert (tmp_path / case["artefacts"][0]).read_text().startswith("<svg")


LAST_BIT_FLIPPED = """
import torch
from sparse_mla_specs import tiled_sparse_flash_mla

def kernel(q, **keywords):
    out, lse = tiled_sparse_flash_mla(q, **keywords)
    last = out.view(-1, 512)[-1]
    last.view(torch.int16)[last.abs().argmin()] ^= 1
    return out, lse
"""


def test_related_samples_of_a_case_file_must_be_bit_identical(suite, tmp_path):
    row = next(csv.DictReader(EXAMPLE.read_text().splitlines()))
    row["attributes"] = row["attributes"].replace("{", "{'seqused_ori_kv_values': [200, 200], ")
    row["batch_axis"], row["batch_seed"] = "((0,),)", "(((9, 9),),)"
    row["batch_slice_info"] = "((((0, 1, 1), (1, 2, 1)),),)"
    cases, kernel = tmp_path / "related.csv", tmp_path / "flipped.py"
    with cases.open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    kernel.write_text(LAST_BIT_FLIPPED)
    assert suite("--cases", cases)[0] == 0
    status, (case,) = suite("--cases", cases, "--op", f"{kernel}:kernel")
    assert status == 1
    assert "batch [0:1] and batch [1:2] are not bit-identical" in case["reason"]


def test_conftest_leaves_torch_to_the_device_probe():
    """On a node without CANN `import torch` fails, and only the probe can say why."""
    script = "import runpy, sys; sys.modules['torch'] = None; runpy.run_path(sys.argv[1])"
    loaded = subprocess.run([sys.executable, "-c", script, PACKAGE / "cases" / "conftest.py"])
    assert loaded.returncode == 0


def test_what_a_chip_refuses_is_unsupported_with_the_rule(suite):
    status, cases = suite("--chip", "a2", "--compare", "operator", "-k", "page-size-")
    assert status == 0
    assert {(case["verdict"], case["reason"]) for case in cases} == {
        ("pass", ""),
        ("unsupported", "Atlas A2: the page size must be a multiple of 16"),
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sheet", "one"], "--sheet needs --cases"),
        (["--op", "kernel"], "--op must be MODULE:FUNCTION"),
        (["--op", "no_such_module:f"], "No module named 'no_such_module'"),
        (["--memory-limit", "lots"], "not a size"),
        (["--cases", EXAMPLE, "--sheet", "one"], "this is no workbook"),
    ],
)
def test_bad_usage(suite, capsys, arguments, message):
    assert suite(*arguments) == (2, [])
    assert message in capsys.readouterr().err


def test_vendor_path_with_the_stand_in(monkeypatch):
    """The calls that a card gets, made to the operator that is registered on the CPU."""
    monkeypatch.syspath_prepend(PACKAGE / "standin")
    arguments = make_case("v", "CSA", [2, 3], [600, 70], heads=4, page_gap=5).inputs()
    assert compare(vendor_target(torch.device("cpu"), "950", 36)(arguments), arguments)
    with pytest.raises(CannotRun, match="the CPU stand-in"):
        vendor_target(torch.device("meta"), "950", 36)


def test_rows_that_share_a_batch_seed_are_compared(suite, tmp_path):
    cases = tmp_path / "related.csv"
    cases.write_text(
        "case_name|B|S1|S2|N1|K|cmp_ratio|softmax_scale|batch_axis|batch_slice_info|batch_seed\n"
        "one|1|2|300|4|16|4|0.002|((0,),)|((((0, 1, 1),),),)|(((7,),),)\n"
        "three|3|2|300|4|16|4|0.002|((0,),)|((((2, 3, 1),),),)|(((7,),),)\n"
        "longer|1|2|400|4|16|4|0.002|((0,),)|((((0, 1, 1),),),)|(((7,),),)\n"
    )
    kernel = f"{Path(__file__).with_name('faults.py')}:RoundingFollowsTheBatch"
    _, rows = suite("--cases", cases)
    assert [row["verdict"] for row in rows] == ["pass", "pass", "unsupported"]
    _, rows = suite("--cases", cases, "--op", kernel)
    assert "of one share batch_seed 7, but their outputs are not bit" in rows[1]["reason"]


def test_the_predecessor_runs_the_same_cases(suite):
    chosen = "(test_mode and bfloat16) or test_padding or cmp-keys-without"
    status, cases = suite("--operator", "sparse_attn_sharedkv", "-k", chosen)
    assert status == 0
    passed = {case["id"] for case in cases if case["verdict"] == "pass"}
    assert passed == {
        f"test_modes.py::test_mode[{mode}-{layout}-PA_BBND-bfloat16]"
        for mode in ("SWA", "HCA", "CSA")
        for layout in ("BSND", "TND")
    }


def test_the_vendors_defects_do_not_excuse_a_users_kernel(suite):
    kernel = f"{Path(__file__).with_name('faults.py')}:PaddingNotCleared"
    _, (case,) = suite("--op", kernel, "--chip", "a2", "-k", "test_padding and SWA-BSND-BSND")
    assert case["verdict"] == "fail"


def test_default_inputs_can_tell_and_others_say_that_they_cannot(suite, tmp_path):
    cases = tmp_path / "short.csv"
    cases.write_text(
        "case_name|B|S1|S2|N1|K|cmp_ratio|cmp_sparse_indices_mode|softmax_scale|q_datarange\n"
        "defaults|1|4|2048|4|512|4|random||\n"
        "large_scale|1|4|2048|4|512|4|random|1|\n"
        "one_hot|1|4|2048|4|512|4|full|1|[-10, 10]\n"
    )
    kernel = f"{Path(__file__).with_name('faults.py')}:UngatheredRowsRead"
    _, rows = suite("--cases", cases, "--op", kernel)
    assert [row["verdict"] for row in rows] == ["fail", "fail", "unsupported"]
    assert "cannot tell" in rows[2]["reason"]
