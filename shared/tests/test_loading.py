import copy
import json
import os

import pytest

from accel_testkit import UsageError
from accel_testkit.files import write_atomically
from accel_testkit.reports.loading import MAX_BYTES, load_report
from accel_testkit.reports.merging import merge


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON: Expecting value: line 1 column 1"),
        (b"<?xml version='1.0'?>", "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n", "can't decode byte 0x89"),
        (b"[1]", 'no "format" number'),
        (b'{"tests": []}', 'no "format" number'),
        (b'{"format": 2}', "newer format 2"),
        (b'{"format": 1}', "suite is missing"),
        (b'{"format": 1,, "a": 1}', "line 1 column 14"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_foreign_file_gets_its_cause(tmp_path, testkit, content, message):
    path = tmp_path / "results.json"
    path.write_bytes(content)
    status, output = testkit("merge", path, "--out", tmp_path / "out")
    assert (status, message in output, str(path) in output) == (2, True, True), output
    assert not (tmp_path / "out").exists()


def test_a_file_cut_at_any_byte_is_refused(save_results):
    path = save_results("run", {"a": {"verdict": "pass", "seconds": 1.5e-7, "reason": "已知}"}})
    whole = json.dumps(json.loads(path.read_text()), ensure_ascii=False).encode()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(UsageError, match="is not valid JSON"):
            load_report(path)


def test_a_wrong_value_is_located(save_results):
    with pytest.raises(UsageError, match=r"cases\[1\].verdict is 'skip', but must be one of pass"):
        load_report(save_results("run", {"a": "pass", "b": "skip"}))


def test_keys_of_a_later_release_are_passed_over(save_results):
    path = save_results("run", {"a": {"verdict": "pass", "colour": 1}}, colour=2)
    assert [case.area for case in load_report(path).cases] == ["area"]


def test_a_file_beyond_the_limit_is_refused_unread(save_results):
    path = save_results("run", {})
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(UsageError, match="at most 1024 MiB"):
        load_report(path)


def routes(value, route=()):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield (*route, key)
        yield from routes(value[key], (*route, key))


def test_no_edit_to_a_real_file_causes_a_traceback(toy, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    toy.write("def test_fails(record): record(replay_us=1); assert 0")
    toy.run("--shard", "1/1", "--out", toy.out)
    original, path = toy.results, toy.folder / "edited.json"
    outcomes = set()
    for *parents, last in routes(original):
        for wrong in (None, -1, "text", [{}]):
            document = holder = copy.deepcopy(original)
            for key in parents:
                holder = holder[key]
            holder[last] = wrong
            path.write_text(json.dumps(document))
            try:
                merge([path], toy.folder / "merged", toy.out)
                outcomes.add("read")
            except UsageError:
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError("disk is full")

    path = tmp_path / "report.html"
    write_atomically(path, "old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="full"):
        write_atomically(path, "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
