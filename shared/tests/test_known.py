import pytest

from accel_testkit import UsageError
from accel_testkit.reports.known import matches, read_known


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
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
        (b"\na # caf\xe9\n", "line 2: not UTF-8"),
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
        "*test_passes # mended\n*test_gone # removed\n"
        "[device=npu]\n*test_fails # only there\n"
        "[device=cpu python=3.*]\n*test_fails # vendor bug\n"
    )
    assert toy.run("--known", "known.txt") == 0
    assert toy.verdicts == {"passes": "pass", "fails": "known"}
    assert toy.cases["fails"]["reason"].startswith("vendor bug (fail: wrong")
    stale = ["*test_passes: did not fail", "*test_gone: matches no case"]
    assert toy.results["stale_known"] == stale
