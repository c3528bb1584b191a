"""The tools that derive facts.txt, on small files in the style of the vendor's."""

import importlib
from pathlib import Path

import pytest

TYPES = """
static const std::initializer_list<DataType> ASCEND910_LIST = {DT_FLOAT, DT_FLOAT16};
static const std::initializer_list<DataType> ASCEND910B_LIST = {DT_FLOAT, DT_FLOAT16, DT_BF16};
static const size_t MAX_RANK = 8;
"""
PROTOTYPE = """aclnnStatus aclnnMixGetWorkspaceSize(const aclTensor *x, const aclTensor *y,
    const aclIntArray *sizes, int64_t mode, aclTensor *out, uint64_t *size, aclOpExecutor **e)"""
NAMES = ["x", "y", "sizes", "mode", "out"]
PAGE = f"""
{PROTOTYPE}
## aclnnMixGetWorkspaceSize
<table><tr><th>参数名</th><th>数据类型</th><th>维度</th></tr>
<tr><td>x</td><td>FLOAT、FLOAT16、BFLOAT16、INT8</td><td>0-8</td></tr>
<tr><td>y</td><td>与x一致</td><td>1-4</td></tr>
<tr><td>out</td><td>FLOAT</td><td>-</td></tr></table>
<!-- npu="310p" id1 -->x不支持INT8<!-- end
"""
SAME_TYPE = "OP_CHECK_DTYPE_NOT_SAME(x, y, return false);"


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "tools")
    return importlib.import_module


@pytest.fixture
def repository(tmp_path):
    """Takes the body of the function that checks the arguments."""

    def write(checks):
        for name in ("op_api", "docs"):
            (tmp_path / "mix" / name).mkdir(parents=True)
        (tmp_path / "mix" / "docs" / "aclnnMix.md").write_text(PAGE)
        (tmp_path / "mix" / "op_api" / "aclnn_mix.cpp").write_text(
            f"""{TYPES}
            static bool IsValid(const aclTensor *x, const aclTensor *y, const aclIntArray *sizes,
                                int64_t mode, const aclTensor *out) {{ {checks} return true; }}
            {PROTOTYPE} {{
                auto is_valid = IsValid(x, y, sizes, mode, out);  // no OP_CHECK_NULL(y)
                CHECK_RET(is_valid, ACLNN_ERR_PARAM_INVALID);
                return ACLNN_SUCCESS;
            }}"""
        )
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("checks", "relations"),
    [
        (SAME_TYPE, ["same-type x,y"]),
        (
            "OP_CHECK_DTYPE_NOT_MATCH(out, op::DataType::DT_BOOL, return false);",
            ["type-in out bool"],
        ),
        (
            "auto rank = x->GetViewShape().GetDimNum(); if (rank != 3 && rank != 4) return false;",
            ["rank-in x 3 4"],
        ),
        (
            "if (mode < 0 || 2 < mode) { OP_LOGE(1); return false; }",
            ["value-at-least mode 0", "value-at-most mode 2"],
        ),
        (
            "for (size_t i = 0; i < sizes->Size(); i++) { CHECK_RET((*sizes)[i] > 0, false); }",
            ["value-above sizes 0"],
        ),
        (
            "CHECK_RET(x->GetViewShape().GetDim(1) == y->GetViewShape()[0], false);",
            ["same-size x,y 1 0"],
        ),
        (
            "Shape both; OP_CHECK_BROADCAST_AND_INFER_SHAPE(x, y, both, return false);"
            "if (both != out->GetViewShape()) { return false; }",
            ["broadcast x,y", "result-shape out"],
        ),
        (
            "CHECK_RET(CanCast(x->GetDataType(), out->GetDataType()), false);",
            ["result-casts out", "casts x,out"],
        ),
        (
            f"if (y != nullptr) {{ {SAME_TYPE} OP_CHECK_NULL(out, return false); }}",
            ["same-type x,y"],
        ),
        (f"if (x->IsEmpty()) {{ return true; }} {SAME_TYPE}", ["same-type x,y unless-empty"]),
        (f"if (!IsRegBase()) {{ {SAME_TYPE} }}", ["same-type x,y"]),
        # None of these binds every call on a 910B.
        (f"if (IsRegBase()) {{ {SAME_TYPE} }}", []),
        (f"if (mode == 1) {{ {SAME_TYPE} }}", []),
        (f"if (mode == 1) return true; {SAME_TYPE}", []),
        (f"switch (mode) {{ case 1: return true; }} {SAME_TYPE}", []),
        ("if (mode < 0) { mode += 2; } CHECK_RET(mode >= 0, false);", []),
        ("if (mode < 0) { OP_LOGW(1); }", []),
        ("if (mode < 0 && sizes->Size() > 1) return false;", []),
    ],
)
def test_a_relation_is_found_only_if_it_binds_every_call(tool, repository, checks, relations):
    source = tool("derive_facts").sources_of(repository(checks))["aclnnMix"]
    found = tool("vendor_relations").relations_of(source, "aclnnMixGetWorkspaceSize", "910B")
    named = [str(each).replace("$", "{}") for each in found]
    for place, name in enumerate(NAMES):
        named = [each.replace(f"{{}}{place}", name) for each in named]
    assert named == relations


def test_a_page_gives_types_by_chip_and_ranks(tool, repository):
    page = dict(tool("vendor_pages").read_pages(repository("")))["aclnnMix"]
    assert page.parameters == NAMES
    x, y = page.tensors["x"], page.tensors["y"]
    assert x.dtypes["910B"] == y.dtypes["310P"] == {"float32", "float16", "bfloat16", "int8"}
    assert x.dtypes["310P"] == {"float32", "float16", "bfloat16"}
    assert (x.max_rank, y.max_rank) == (8, 4)


@pytest.mark.parametrize(
    ("rank_check", "limit"),
    [
        ("OP_CHECK_MAX_DIM(x, MAX_RANK, return false);", "rank<=8"),
        ("if (x->GetViewShape().GetDimNum() > MAX_RANK) { OP_LOGW(1); }", "strided-rank<=8"),
    ],
)
def test_a_tensor_is_refused_only_for_what_both_refuse(tool, repository, rank_check, limit):
    folder = repository(
        "auto list = IsNew() ? ASCEND910B_LIST : ASCEND910_LIST;"
        f"OP_CHECK_DTYPE_NOT_SUPPORT(x, list, return false); {rank_check}"
    )
    derive = tool("derive_facts")
    page = dict(derive.read_pages(folder))["aclnnMix"]
    lines = derive.tensor_lines("aclnnMix", page, derive.sources_of(folder)["aclnnMix"])
    rows = [line.split(maxsplit=3) for line in lines]
    of_x = {chips: text for _, names, chips, text in rows if "x" in names.split(",")}
    assert of_x["910B,910_93,950"] == f"float32 float16 bfloat16 int8 {limit}"
    assert of_x["310P"] == f"float32 float16 {limit}"
