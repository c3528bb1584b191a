"""Parameter tables, as CSV and in workbooks."""

import zipfile

import openpyxl
import pytest
import torch

from sparse_mla_specs import CaseFileError, compare, read_cases, tiled_sparse_flash_mla

ROW = {
    "Testcase_Name": "csa",
    "B": 2,
    "S1": 3,
    "S2": 1024,
    "N1": 4,
    "K": 512,
    "layout_q": "TND",
    "layout_kv": "PA_BBND",
    "cmp_ratio": 4,
    "softmax_scale": 0.044,
    "seqused_ori_kv": "[1023, 70]",
}


@pytest.fixture
def read(tmp_path):
    def read_row(**changes):
        row = ROW | changes
        path = tmp_path / "table.csv"
        path.write_text("\n".join(";".join(map(str, line)) for line in (row, row.values())))
        return read_cases(path)

    return read_row


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    for title in ("Decode", "Prefill"):
        sheet = book.create_sheet(title)
        for line in ([title], [], list(ROW), list(ROW.values())):
            sheet.append(line)
    book["Prefill"]["C4"] = 64
    return book


def read_book(book, tmp_path, **options):
    book.save(tmp_path / "cases.xlsx")
    return read_cases(tmp_path / "cases.xlsx", **options)


def test_tensors_follow_from_the_parameters(read):
    arguments = read()[0].inputs()
    assert arguments["q"].shape == (6, 4, 512)
    assert arguments["ori_kv"].shape == (9, 128, 1, 512)
    assert arguments["cmp_sparse_indices"].shape == (6, 1, 512)
    assert arguments["seqused_cmp_kv"].tolist() == [255, 17]
    assert arguments["cmp_residual_kv"].tolist() == [3, 2]
    assert compare(tiled_sparse_flash_mla(**arguments), arguments)


@pytest.mark.parametrize("layouts", [("BSND", "BSND"), ("TND", "TND"), ("BSND", "PA_ND")])
@pytest.mark.parametrize("mode", ["SWA", "CFA", "SCFA", "ORI_SPARSE", "ORI_CMP_SPARSE"])
def test_modes_and_layouts(read, mode, layouts):
    (case,) = read(
        template_mode=mode, K1=64, layout_q=layouts[0], layout_kv=layouts[1], q_type="FP16"
    )
    arguments = case.inputs()
    assert case.meta_call().mode == {"CFA": "HCA", "SCFA": "CSA"}.get(mode, mode)
    assert arguments["ori_kv"].dtype == torch.float16
    assert compare(tiled_sparse_flash_mla(**arguments), arguments)


def test_topk_modes(read):
    def lengths(**changes):
        (case,) = read(template_mode="ORI_SPARSE", K1=300, ori_mask_mode=0, **changes)
        return case.inputs()["ori_topk_length"].flatten().tolist()

    assert lengths() == [300] * 3 + [70] * 3
    assert len(set(lengths(ori_kv_topk_mode="random"))) > 2
    assert lengths(ori_topk_length=9) == [9] * 6


@pytest.mark.parametrize(
    "changes",
    [{"S2": "1,024"}, {"S2": "1024.0"}, {"S2": "1.024E+03"}, {"softmax_scale": "0,044"}, {"T1": 6}],
)
def test_other_spellings(read, changes):
    assert read(**changes) == read()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("S2", "1.024", "thousands or a fraction"),
        ("S2", "", "is required"),
        ("S2", "many", "not a literal"),
        ("B", 1.5, "whole number"),
        ("D", 576, "must be 512"),
        ("T1", 7, "must be 6"),
        ("block_num1", 3, "need 9 pages"),
        ("seqused_ori_kv", "[1025, 1]", "longer than"),
        ("cmp_ration", 4, "did you mean 'cmp_ratio'"),
        ("ori_mask_mode", 2, "must be one of"),
        ("Testcase_Name", "Total:", "looks like a sum"),
        ("Testcase_Name", "合计", "looks like a sum"),
    ],
)
def test_bad_parameter(read, column, value, message):
    with pytest.raises(CaseFileError, match=rf"line 2, column \d+ \({column.lower()}\).*{message}"):
        read(**{column: value})


def test_sheets(book, tmp_path, read):
    assert read_book(book, tmp_path) == read()
    assert read_book(book, tmp_path, sheet="prefill") == read(S1=64)
    with pytest.raises(CaseFileError, match=r"no sheet is named 'x'; there are .*'Prefill'"):
        read_book(book, tmp_path, sheet="x")


def test_merged_cells_hold_their_value_in_every_row(book, tmp_path):
    book["Decode"].append(list((ROW | {"Testcase_Name": "second"}).values()))
    book["Decode"].merge_cells("J4:J5")
    assert [case.attributes["softmax_scale"] for case in read_book(book, tmp_path)] == [0.044] * 2


def test_a_formula_without_a_result_is_not_taken_for_an_empty_cell(book, tmp_path):
    book["Decode"]["J4"] = "=1/24"
    with pytest.raises(CaseFileError, match=r"sheet 'Decode', row 4, column 10 .*recalculate"):
        read_book(book, tmp_path)


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(33 * 2**20))
    with pytest.raises(CaseFileError, match="unpacks to over the limit of 32 MiB"):
        read_cases(tmp_path / "big.xlsx")


def test_a_row_of_millions_of_cells_is_refused_before_it_is_built(tmp_path):
    with zipfile.ZipFile(tmp_path / "wide.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b'<row xmlns="x">' + b"<c/>" * 2**21)
    with pytest.raises(CaseFileError, match="too many rows, styles or cells in a row"):
        read_cases(tmp_path / "wide.xlsx")


def test_a_blank_scale_is_the_models(read):
    assert read(softmax_scale="")[0].attributes["softmax_scale"] == 512**-0.5
