import pytest

from accel_testkit import Defect, UsageError, read_defects
from accel_testkit.verdict.known import matches, read_known


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("a[1]", "a[1]", True),
        ("a[1]", "a1", False),
        ("a[*]", "a[x-y]", True),
        ("*b*d", "abcd", True),
        ("ab*bc", "abc", False),
        ("a", "ab", False),
    ],
)
def test_only_the_star_is_special(pattern, text, expected):
    assert matches(pattern, text) is expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_from_any_editor_are_read(tmp_path, encoding, newline):
    path = tmp_path / "known.txt"
    path.write_bytes(
        newline.join(["a[x y]\t# 已知 # too", "", "# note", "b # no"]).encode(encoding)
    )
    entries = [(entry.pattern, entry.reason) for entry in read_known(path)]
    assert entries == [("a[x y]", "已知 # too"), ("b", "no")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a # fine\nb\n", "line 2: no reason"),
        (b"a #\n", "line 1: no reason"),
        (b"[device]\n", "line 1: a heading"),
        (b"[torch<new]", "'new' is not a version"),
        (b"cause: x", "line 1: indent `cause:`"),
        (b"defect: d\n  cause: x\na # b", "line 1: the defect has no case"),
        (b"defect: d\n  a", "line 1: the defect has no `cause:`"),
        (b"defect: d\n  cause: x\n  fix: y", "line 3: 'fix' is none of"),
        (b"a # b\n  verdict: pass", "line 2: the verdict 'pass'"),
        (b"a\0 # b", "NUL"),
    ],
)
def test_a_malformed_file_names_the_place(tmp_path, content, message):
    path = tmp_path / "known.txt"
    path.write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_known(path)


def test_accepted_failures_pass_the_run_and_stale_entries_are_reported(toy):
    toy.write("def test_passes(): assert 1\ndef test_fails(): assert 0, 'wrong'")
    (toy.folder / "known.txt").write_text(
        "*test_passes # fixed\n*test_gone # removed\n"
        "[device=npu]\n*test_fails # only there\n"
        "[device=cpu python=3.*]\n*test_fails # vendor bug\n"
    )
    assert toy.run("--known", "known.txt") == 0
    assert toy.verdicts == {"passes": "pass", "fails": "known"}
    assert toy.cases["fails"]["reason"].startswith("vendor bug (fail: wrong")
    stale = ["*test_passes: did not fail", "*test_gone: matches no case"]
    assert toy.results["stale_known"] == stale


DEFECTS = """
[python>=3.9,<4 chip!=Ascend310*]
defect: early-reuse
    cause: see report #12
    fixed: 2.13
    workaround: wait first
    verdict: fail
    message: elements*differ
    *test_expected
    *test_other_message
    *test_other_verdict
    *test_dies
        verdict: crash
        message: last words
[python<3]
defect: early-reuse
    *test_other_release
"""
DEFECTIVE_CASES = """
    def test_passes(): assert 1
    def test_expected(): assert 0, "3 elements of 4 differ"
    def test_dies(): print("last words"); os._exit(1)
    def test_other_message(): assert 0, "out of memory"
    def test_other_verdict(): print("elements differ"); os._exit(1)
    def test_other_release(): assert 0, "elements differ"
"""


@pytest.fixture
def defective(toy):
    toy.write(DEFECTIVE_CASES, '("rocm", "cpu"), known=lambda run: [Path("defects.txt")]')
    (toy.folder / "defects.txt").write_text(DEFECTS)
    return toy


def test_a_shipped_defect_excuses_only_the_failure_that_it_expects(defective):
    assert defective.run(device="rocm") == 1
    known = [name for name, verdict in defective.verdicts.items() if verdict == "known"]
    assert known == ["expected", "dies"]
    assert "wrong answers, by the defect early-reuse" in defective.output
    assert "wait first" in (defective.out / "report.html").read_text()
    assert "*test_other_message: failed in another way" in defective.results["stale_known"]


def test_strict_fails_on_a_shipped_defect_and_names_it(defective):
    assert defective.run("--strict", "-k", "passes or expected") == 1
    case = defective.cases["expected"]
    assert (case["verdict"], case["defect"]) == ("fail", "early-reuse")
    assert "--strict" in case["repro"]


def test_defects_can_be_read_for_a_release(tmp_path):
    path = tmp_path / "defects.txt"
    path.write_text(DEFECTS)
    defect = Defect("early-reuse", "see report #12", "2.13", "wait first")
    assert read_defects(path) == read_defects(path, {"python": "2.7"}) == [defect]
    assert read_defects(path, {"python": "3.11", "chip": "Ascend310P3"}) == []


@pytest.mark.parametrize(
    ("test", "version", "expected"),
    [
        ("<2.13", "2.9.0", True),
        ("<2.13", "2.13.0+cpu", False),
        (">2.10.0", "2.10.0.post2", True),
        ("==2.10", "2.10.0+git1", True),
        ("==2.10", "2.10.0.post2", False),
        ("==2.10.*", "2.10.0.post2", True),
        (">=2.9,!=2.10.0", "2.10.0", False),
        ("<8.5", "8.3.RC1", True),
        (">=24.1", "25.0.rc1.1", True),
        (">=1", "unknown", False),
    ],
)
def test_a_heading_compares_versions(tmp_path, test, version, expected):
    path = tmp_path / "known.txt"
    path.write_text(f"[x{test}]\na # b")
    (entry,) = read_known(path)
    assert entry.applies_in({"versions": {"x": version}}) is expected
