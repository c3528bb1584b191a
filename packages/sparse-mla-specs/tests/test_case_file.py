import csv
import io
from pathlib import Path

import pytest
import torch

import sparse_mla_specs
from sparse_mla_specs import CaseFileError, compare, read_cases, tiled_sparse_flash_mla

EXAMPLE = Path(sparse_mla_specs.__file__).with_name("example.csv")
TEXT = EXAMPLE.read_text()
HEADER, *ROWS = csv.reader(io.StringIO(TEXT))


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return read_cases(path, **options)

    return read_text


def with_cell(column, change):
    """The header and the paged row, with one cell changed."""
    row = dict(zip(HEADER, ROWS[1], strict=True))
    row[column] = change if isinstance(change, str) else row[column].replace(*change)
    return written([row, row.values()])


def test_example():
    swa, csa, hca = read_cases(EXAMPLE)
    assert swa.inputs()["q"].abs().max() <= 1
    a = csa.inputs()
    assert a["ori_kv"].stride(0) == 138 * 512
    assert a["seqused_cmp_kv"].tolist() == [1024, 128]
    assert a["cmp_residual_kv"].tolist() == [0, 3]
    assert (hca.meta_call().mode, hca.attributes["cmp_ratio"]) == ("HCA", 128)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "utf-8-sig"),
        (TEXT, "utf-32"),
        ("\ufeff" + TEXT, "utf-16-be"),
        (f"```csv\n{TEXT}```\n", "utf-8"),
        (TEXT.replace("\n", "\r\n"), "utf-8"),
        (TEXT.replace("\n", "\r"), "utf-8"),
        ("sep=;\n" + written([HEADER, *ROWS], delimiter=";"), "utf-8"),
        (written([HEADER, *ROWS], delimiter="\t"), "utf-16"),
        ("稀疏注意力用例,,\n\n" + TEXT.replace("The aclnn form", "备注"), "gbk"),
        (written([[f" {name.replace('_', ' ').title()} " for name in HEADER], *ROWS]), "utf-8"),
        (written([HEADER, [], ROWS[0], [""] * 11, *ROWS[1:], [" "]]), "utf-8"),
        (written([[*reversed(row), ""] for row in (HEADER, *ROWS)]), "utf-8"),
        (TEXT.replace(",True,", ",TRUE,").replace("'TND'", "\u2018TND\u2019"), "utf-8"),
    ],
)
def test_spreadsheet_forms(read, text, encoding):
    assert read(text, encoding) == read_cases(EXAMPLE)


@pytest.mark.parametrize(
    ("name", "encoding"), [("解码", "gbk"), ("café", "cp1252"), ("👩\u200d🎨 <b>", "utf-8")]
)
def test_names_are_kept(read, name, encoding):
    assert read(with_cell("testcase_name", name), encoding)[0].name == name


@pytest.mark.parametrize(
    ("slices", "message"),
    [("(0, 1, 1), (5, 6, 1)", "outside the queries"), ("(0, 1, 1), 7", "do not describe samples")],
)
def test_bad_related_samples(read, slices, message):
    header = [*HEADER, "batch_axis", "batch_slice_info", "batch_seed"]
    row = [*ROWS[1], "((0,),)", f"((({slices}),),)", "(((9, 9),),)"]
    with pytest.raises(CaseFileError, match=rf"column 13 \(batch_slice_info\): .*{message}"):
        read(written([header, row]))


def test_disabled_rows_are_not_even_parsed(read):
    assert len(read(TEXT + "off,,(((,,,,,,,FALSE,\n")) == 3


def test_cells_are_never_executed(read, tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(CaseFileError, match=r"line 2, column 5 \(attributes\).*not a literal"):
        read(with_cell("attributes", f"open({str(marker)!r}, 'w')"))
    assert not marker.exists()


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("testcase_name", "\x1b[31mred", "control character"),
        ("is_enabled", "maybe", "must be True or False"),
        ("tensor_view_shapes", "((1, 2), None)", "must have 18 entries"),
        ("tensor_view_shapes", "(" * 500, "not a literal"),
        ("tensor_view_shapes", "-" * 9000 + "1", "not a literal"),
        ("tensor_view_shapes", ("(3, 64, 512)", "(3, 64, 576)"), "q: must have shape"),
        ("tensor_view_shapes", ("(3, 64, 512)", "(3.0, 64, 512)"), "q: must be a tuple of sizes"),
        ("attributes", ("0.0442", "9 ** 9 ** 9"), "overflows"),
        ("attributes", ("[4096, 515]", "[1] * 10 ** 9"), "only flat lists"),
        ("attributes", ("{", "{'cmp_kv_topk_mode': 'half', "), "must be one of no, fullK"),
        ("attributes", ("{", "{'block_size1': 64, "), "the tensors give 128"),
        ("attributes", ("{", "{'S1EQS2': True, "), "that are equal"),
        ("tensor_dtypes", ("'float32'", "'int7'"), "sinks: must be one of"),
        ("tensor_dtypes", ("'float32'", "'fp16'"), "sinks: must be torch.float32"),
        ("tensor_view_strides", ("70656", "512"), "overlap"),
        ("tensor_storage_shapes", ("70656", "65536"), "but needs"),
        ("input_data_ranges", "((2, -2),)", "must be in order"),
        ("input_data_ranges", "(('a', 2),)", "must hold numbers"),
        ("attributes", "[1]", "must be a dict"),
        ("attributes", ("'cmp_ratio'", "'cmp_ration'"), "did you mean 'cmp_ratio'"),
        ("attributes", ("{", "{'cmp_ratio': 2, "), "given twice"),
        ("attributes", ("'cmp_ratio': 4", "'cmp_ratio': '4'"), "cmp_ratio: must be an integer"),
        ("attributes", ("'CSA'", "'HCA'"), "the tensors select CSA"),
        ("attributes", ("[4096, 515]", "[4097, 515]"), "seqused_ori_kv: entry 0 is 4097"),
        ("attributes", ("[4096, 515]", "[1, 2, 3]"), "has 2 elements, but 3 values"),
        ("attributes", ("[0, 1, 3]", "[0, 1.5, 3]"), "must be 32-bit integers"),
        ("attributes", ("{", "{'cmp_block_table_values': 12, "), "must be a page id"),
    ],
)
def test_bad_cell_is_reported_with_line_and_column(read, column, change, message):
    place = rf"line 2, column {HEADER.index(column) + 1} \({column}\)"
    with pytest.raises(CaseFileError, match=f"{place}: .*{message}"):
        read(with_cell(column, change))


def test_every_bad_row_is_reported_on_its_own_line(read):
    with pytest.raises(CaseFileError) as error:
        read("Title\n" + written([HEADER, [*ROWS[0][:-1], "two\nlines"], ROWS[0], [*ROWS[1], "x"]]))
    repeated, too_long = str(error.value).splitlines()
    assert "line 5, column 1 (testcase_name): 'swa_prefill' is also on line 3" in repeated
    assert "line 6" in too_long


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header"),
        (b"PK\x03\x04", "not a readable .xlsx"),
        (b"\0\1\2", "not text"),
        (b"tensor_dtypes,attributes\n", "lacks tensor_view_shapes"),
        (written([HEADER]), "no enabled case"),
        (written([[*HEADER, "Attributes"]]), "attributes repeats"),
        (written([HEADER]) + '"' + "x" * 200_000, "line 2: .*quote left open"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_file(read, content, message):
    with pytest.raises(CaseFileError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("column", "change", "reason"),
    [
        ("api_name", "torch.add", "the row is for 'torch.add'"),
        ("tensor_view_shapes", ("(12, 128", "(99999999999999, 128"), "over the memory limit"),
    ],
)
def test_a_row_that_cannot_run_stops_no_other(read, column, change, reason):
    refused, other = read(with_cell(column, change) + written([ROWS[0]]))
    assert reason in refused.unsupported
    assert other == read_cases(EXAMPLE)[0]


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("attributes", ("0.0442", "442 / 10 ** 4")),
        ("attributes", ("0.0442", "'442/10000'")),
        ("attributes", ("[0, 1, 3]", "[0, 1, 3] * 1")),
        ("tensor_view_strides", "(None, (70656, 512, 512, 1))"),
        ("batch_seed", "(((7,),),)"),
    ],
)
def test_other_spellings_that_ttk_takes(read, column, change):
    assert read(with_cell(column, change)) == read_cases(EXAMPLE)[1:2]


@pytest.mark.parametrize(
    "ranges", ["((-inf, inf),)", "((nan, nan),)", "(None, (-inf, inf), (0, inf))", "((inf, inf),)"]
)
def test_ranges_that_are_not_finite(read, ranges):
    arguments = read(with_cell("input_data_ranges", ranges))[0].inputs()
    assert not arguments["ori_kv"].isfinite().all()
    result = compare(tiled_sparse_flash_mla(**arguments), arguments)
    assert result, result.summary


def test_attributes_that_shape_the_inputs(read):
    def inputs(attribute):
        return read(with_cell("attributes", ("{", f"{{{attribute}, ")))[0].inputs()

    def entries(arguments):
        return (arguments["cmp_sparse_indices"] >= 0).sum(-1).flatten()

    full = inputs("'cmp_sparse_indices_mode': 'full'")
    assert entries(full).tolist() == [512, 128, 128]
    assert (entries(inputs("'cmp_sparse_indices_mode': 'random'")) < entries(full)).all()
    assert inputs("'q_datarange': '[3, 4]'")["q"].min() >= 3
    assert not torch.equal(inputs("'seed': 1")["q"], full["q"])
    drawn = ("'seqused_ori_kv_values': [4096, 515]", "'actlen_mode': 'full', 'S2': 1000")
    assert read(with_cell("attributes", drawn))[0].inputs()["seqused_ori_kv"].tolist() == [1000] * 2
