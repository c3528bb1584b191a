"""The symbol table, held against the headers in the torch_npu wheel."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from acl_hook_tests.harness.expectations import ROUTES
from acl_hook_tests.interposition.records import THREAD_NAME
from acl_hook_tests.interposition.symbols import SYMBOLS

WIDE = ("size_t", "uint64_t")
HANDLES = "aclrt(Stream|Event|DrvMemHandle|Callback|HostFunc|TaskGrp)|aclmdlRI"


@pytest.fixture(scope="module")
def headers():
    folder = Path(find_spec("torch_npu").origin).parent / "include/third_party/acl/inc/acl"
    text = "".join(path.read_text(errors="replace") for path in folder.glob("*.h"))
    if "aclrtMalloc" not in text:  # later wheels keep only forwarding headers there
        folder = folder.parents[3] / "acl"
        text = "".join(path.read_text(errors="replace") for path in folder.glob("*.h"))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def kind_of(declaration, is_output):
    type_ = re.sub(r"\bconst\b|\w+\s*$", "", declaration).strip()
    if is_output:
        assert type_.endswith("*")
        type_ = type_[:-1].strip()
    if "*" in type_ or re.fullmatch(HANDLES, type_):
        return "ptr"
    return "u64" if type_ in WIDE else "u32" if type_ == "uint32_t" else "int"


@pytest.mark.parametrize("symbol", SYMBOLS.values(), ids=SYMBOLS)
def test_signature_is_the_vendors(headers, symbol):
    parameters = re.search(rf"aclError\s+{symbol.name}\s*\(([^)]*)\)\s*;", headers)[1]
    declared = [each for each in parameters.split(",") if each.strip() not in ("", "void")]
    pairs = list(zip(declared, symbol.parameters, strict=True))
    assert [kind_of(text, ours.is_output) for text, ours in pairs] == [o.type for _, o in pairs]


def test_the_table_fits_a_record():
    assert len(SYMBOLS) <= THREAD_NAME
    assert max(len(symbol.parameters) for symbol in SYMBOLS.values()) <= 10


def test_expected_symbols_are_covered():
    assert ROUTES.keys() <= SYMBOLS.keys()
