"""--shapes-only, its summary, and the memory that a card offers."""

import json
import re
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from acl_sim.operators import OPERATORS
from acl_sim.operators.outlines import OUTLINES
from acl_sim.operators.row.updates import updated_parameters

PROGRAMS = Path(__file__).with_name("programs")
MIB = 2**20
RUNTIME = """if True:
    import ctypes, os, signal
    from ctypes import byref, c_size_t, c_void_p
    acl = ctypes.CDLL("libascendcl.so")
    def free():
        acl.aclrtGetMemInfo(1, byref(left := c_size_t()), byref(total := c_size_t()))
        return left.value, total.value
    def allocate(size):
        return acl.aclrtMalloc(byref(c_void_p()), c_size_t(size), 0)
    acl.aclrtSetDevice(0)
"""


def run(simulator, folder, program, *options, status=0):
    files = ["--json", folder / "run.json", "--memory-report", folder / "memory.html"]
    done = simulator.program(program, *files, *options)
    assert done.returncode == status, done.stderr[-4000:]
    return {
        **json.loads((folder / "run.json").read_text()),
        "printed": json.loads(done.stdout.splitlines()[-1]),
        "text": done.stderr,
        "page": BeautifulSoup((folder / "memory.html").read_text(), "html.parser"),
    }


def marked_lines(program, kind):
    lines = enumerate((PROGRAMS / program).read_text().splitlines(), 1)
    found = ((number, re.search(rf"  # {kind}(?:: (.*))?$", line)) for number, line in lines)
    return {f"{PROGRAMS / program}:{number}": mark[1] for number, mark in found if mark}


@pytest.fixture(scope="module")
def made_up(simulator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made_up")
    return run(simulator, folder, "made_up.py", "--shapes-only", status=66)


@pytest.fixture(scope="module")
def both_modes(simulator, tmp_path_factory):
    return [
        run(simulator, tmp_path_factory.mktemp("peaks"), "peaks.py", "--cards", "2", *mode)
        for mode in ([], ["--shapes-only"])
    ]


@pytest.mark.parametrize("job", ["dense", "captured_decode", "sharded"])
@pytest.mark.parametrize("rank", [0, 1], ids=["plain", "expandable"])
def test_the_peaks_are_the_computed_runs_to_the_byte(both_modes, job, rank):
    computed, spared = (each["printed"][rank]["peaks"][job] for each in both_modes)
    assert spared == computed
    assert computed[0] > 16 * MIB


def test_the_summary_has_pytorchs_own_peaks(both_modes):
    for each in both_modes:
        for card, rank in zip(each["summary"]["cards"], each["printed"], strict=True):
            allocated, reserved = map(max, zip(*rank["peaks"].values(), strict=True))
            assert (card["peak_allocated"], card["peak_reserved"]) == (allocated, reserved)
            assert card["margin"] == card["capacity"] - sum(card["used_by"].values())
            assert card["fits"]


def test_a_communicator_takes_twice_its_buffer_and_gives_it_back(both_modes):
    assert both_modes[0]["printed"][0]["groups"] == [[400 * MIB, 0], [6 * MIB, 0]]


def test_a_value_that_another_rank_made_up_is_not_real(both_modes):
    computed, spared = (each["summary"]["host_reads"] for each in both_modes)
    assert computed == []
    assert {each["frames"][0] for each in spared} == set(marked_lines("peaks.py", "host_reads"))


@pytest.mark.parametrize(
    "kind", ["host_reads", "dependent_shapes", "balanced", "refused", "not_modelled"]
)
def test_the_summary_names_exactly_the_lines_of_each_kind(made_up, kind):
    expected = marked_lines("made_up.py", kind)
    found = {each["frames"][0]: each["detail"] for each in made_up["summary"][kind]}
    assert found.keys() == expected.keys()
    assert all(detail in (None, found[line]) for line, detail in expected.items())
    assert all(Path(line).name in made_up["text"] for line in expected)


def test_races_and_bad_indices_are_still_found(made_up):
    race, failure = made_up["findings"]
    assert (race["kind"], failure["kind"]) == ("race", "kernel failure")
    assert "indices holds 512, which is out of range" in failure["summary"]


def test_the_summary_says_what_holds_the_memory(made_up):
    (card,) = made_up["summary"]["cards"]
    assert [card["peak_allocated"], card["peak_reserved"]] == made_up["printed"]
    assert card["holders"][0]["line"] in marked_lines("made_up.py", "the largest holder")
    assert sum(each["bytes"] for each in card["holders"]) == card["peak_allocated"]
    assert card["used_by"]["communicators"] == 400 * MIB
    assert made_up["summary"]["fake_groups"][0]["call"] == "rank 0 of 64"


def test_the_page_plots_each_card(both_modes):
    page = both_modes[1]["page"]
    assert "it runs and fits" in page.h1.text
    plots = page.find_all("svg")
    assert len(plots) == 2
    assert all(len(set(re.findall(r"V[\d.]+", plot.select("path")[2]["d"]))) > 10 for plot in plots)


@pytest.mark.parametrize(("chip", "gib"), [("910B", 60.96), ("910B4", 29.5), ("910_93", 61.27)])
def test_a_card_offers_what_a_real_one_does(simulator, chip, gib):
    done = simulator.python(RUNTIME + "    print(*free())", "--soc", chip)
    free, total = map(int, done.stdout.split())
    assert (round(total / 2**30, 2), total - free) == (gib, 368 * MIB)


def test_a_graph_and_a_context_give_their_memory_back(simulator):
    code = """
    acl.aclrtCreateStream(byref(stream := c_void_p()))
    before = free()[0]
    acl.aclmdlRICaptureBegin(stream, 0)
    acl.aclmdlRICaptureEnd(stream, byref(graph := c_void_p()))
    print(before - free()[0])
    acl.aclmdlRIDestroy(graph)
    acl.aclrtResetDevice(0)
    acl.aclrtSetDevice(0)
    print(before - free()[0])
    """
    assert simulator.python(RUNTIME + code).stdout.split() == ["32768", "0"]


def test_the_summary_outlives_a_process_that_is_killed(simulator):
    code = "    allocate(60 << 30); allocate(1 << 30); os.kill(os.getpid(), signal.SIGKILL)"
    done = simulator.python(RUNTIME + code, "--shapes-only", "--no-check")
    assert done.returncode == -9
    assert "it does not fit" in done.stderr
    assert "60.36 GiB of 60.96 GiB at the peak; out of memory, with no room for 1.00" in done.stderr


def test_a_command_that_fails_is_not_said_to_fit(simulator):
    done = simulator.python(RUNTIME + "    raise SystemExit(5)", "--shapes-only")
    assert done.returncode == 5
    assert "the command failed" in done.stderr
    assert "fits" not in done.stderr


def test_no_test_passes(simulator, tmp_path):
    (tmp_path / "test_any.py").write_text("def test_any(): pass")
    done = simulator.command(
        "run", "--shapes-only", "--", sys.executable, "-m", "pytest", "--acl-sim", tmp_path
    )
    assert done.returncode == 4
    assert "no test can pass under --shapes-only" in done.stderr


def test_each_outline_has_a_row():
    assert OUTLINES.keys() <= OPERATORS.keys()


@pytest.mark.parametrize(
    ("name", "updated"),
    [
        ("aclnnAdd", set()),
        ("aclnnIndex", set()),
        ("aclnnMuls", set()),
        ("aclnnInplaceRandom", set()),
        ("aclnnInplaceCopy", set()),
        ("aclnnFlashAttentionScore", set()),
        ("aclnnInplaceAdd", {"self"}),
        ("aclnnInplaceMaskedFillScalar", {"selfRef"}),
        ("aclnnScatterPaKvCache", {"keyCacheRef", "valueCacheRef"}),
    ],
)
def test_an_output_is_an_input_only_if_it_is_updated(name, updated):
    assert updated_parameters(OPERATORS[name]) == updated
