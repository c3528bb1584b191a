"""What --check finds, and what it leaves alone."""

import re
from pathlib import Path

import pytest

from acl_sim.launch import FINDINGS_STATUS

SOURCE = (Path(__file__).parent / "programs" / "hazards.py").read_text()
SCENARIOS = re.findall(r"^def ((?:racy|sound)_\w+)", SOURCE, re.MULTILINE)
MODES = {"lazy": "0", "eager": "0", "random": "1"}  # the schedule, and the task queue


@pytest.fixture(scope="module")
def found(simulator):
    return {
        schedule: simulator.outcome(
            "hazards.py",
            *["--check", "--schedule", schedule, "--patience", "0.2"],
            TASK_QUEUE_ENABLE=queue,
        )
        for schedule, queue in MODES.items()
    }


@pytest.mark.parametrize("schedule", MODES)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_races_are_found_whichever_order_they_ran_in(found, scenario, schedule):
    text = found[schedule][scenario]
    if scenario.startswith("sound_"):
        assert text == ""
    else:
        assert text.startswith("race: ")


def test_a_report_names_all_that_is_needed_to_fix_it(found):
    def line_of(statement):
        return SOURCE[: SOURCE.index(statement)].count("\n") + 1

    report = found["lazy"]["racy_read_after_write"]
    assert re.search(r"byte \d+ of allocation \d+ \(card 0, 2 MiB at 0x", report)
    first = re.search(r"first:  write by aclnnInplaceAdds at \S+hazards.py:(\d+), on (.*)", report)
    second = re.search(r"second: read by aclnnMuls at \S+hazards.py:(\d+), on (.*)", report)
    assert [int(first[1]), int(second[1])] == [line_of("x.add_(1)"), line_of("return x * 2")]
    assert f"make {second[2]} wait for {first[2]}" in report
    assert "record_stream" in found["lazy"]["racy_block_reused"]


@pytest.mark.parametrize(
    ("scenario", "advice"),
    [
        ("racy_download_read_early", r"synchronise stream 1, or an event"),
        ("racy_copy_to_host", r"synchronise stream \d+, or an event"),
        ("racy_inside_a_graph", r"in the capture, make stream \d+ wait for stream \d+ "),
        ("racy_input_shared_with_a_replay", r"make stream \d+ wait for stream 1 after the replay"),
    ],
)
@pytest.mark.parametrize("schedule", MODES)
def test_the_advice_names_what_the_program_has(found, scenario, advice, schedule):
    report = found[schedule][scenario]
    assert re.match(advice, report.partition("to fix it: ")[2])
    assert "record_stream" not in report
    assert re.search(r"first: .* at \S+hazards.py:\d+.*second: .* at \S+hazards.py", report, re.S)


@pytest.mark.parametrize(
    ("scenario", "schedule", "start"),
    [
        ("freed_pinned_buffer", "lazy", "use after free: aclrtMemcpyAsync"),
        ("freed_pinned_buffer", "eager", "race: "),
        ("freed_graph_input", "lazy", "use after free: aclnnReduceSum"),
        ("overlong_view", "lazy", "out of bounds: aclnnInplaceFillScalar"),
        ("outside_an_index", "lazy", "kernel failure: aclnnGather"),
        ("stuck_on_an_external_event", "lazy", "deadlock: a wait can never end"),
        ("stuck_on_an_external_event", "eager", "deadlock: a wait can never end"),
    ],
)
def test_other_findings(found, scenario, schedule, start):
    assert found[schedule][scenario].startswith(start)


def test_the_readme_shows_the_report_that_its_script_gets(simulator, tmp_path, monkeypatch):
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    script, shown = re.search(
        r"```python\n(.*?)```.*?```text\n(.*?)```", readme, re.DOTALL
    ).groups()
    (tmp_path / "racy.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    done = simulator.python("import runpy; runpy.run_path('racy.py')", "--check")
    assert done.returncode == FINDINGS_STATUS
    for line in shown.splitlines()[1:]:
        assert line in done.stdout + done.stderr


def test_code_at_the_address_of_earlier_code_has_its_own_lines(simulator):
    program = """
import ctypes, weakref
site = ctypes.CDLL("libascendcl.so").aclsimCallSite
site.restype = ctypes.c_char_p
addresses = set()
for number in range(1, 21):
    source = "\\n" * (number - 1) + "print(site().decode().split()[0])"
    code = compile(source, f"{number}.py", "exec")
    exec(code)
    addresses.add(id(code))
    alive = weakref.ref(code)
    del code
    assert alive() is None
assert len(addresses) < 20
"""
    done = simulator.python(program)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [f"{number}.py:{number}" for number in range(1, 21)]
