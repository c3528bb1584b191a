import subprocess
from xml.etree import ElementTree

import pytest

EVERY_VERDICT = """
    def test_passes(): assert 1
    def test_fails(): assert 1 + 1 == 3, "bad sum"
    def test_segfaults():
        import ctypes
        ctypes.string_at(0)
    def test_hangs(): time.sleep(600)
    def test_exits(): os._exit(0)
    def test_falls_back(): fallback("ATen did it")
    def test_is_unsupported(): unsupported("no such chip")
    def test_comes_last(): assert 1
"""
CONFIGURATIONS = """("npu", "cpu"), configurations=lambda run: [
    Configuration("one", {"MODE": "one"}),
    Configuration("two", {"MODE": "two"}, level="standard"),
    Configuration("odd", {"MODE": "odd"}, opt_in=True),
]"""
CONFIGURED_CASES = """
    def test_everywhere(configuration): assert os.environ["MODE"] == configuration
    @pytest.mark.configurations("odd")
    def test_opted_in(): assert os.environ["MODE"] == "odd"
    @pytest.mark.configurations("absent")
    def test_nowhere(): assert 0
    @pytest.mark.level("full")
    def test_slow(): assert 1
"""


def test_a_crash_or_a_hang_costs_only_its_own_case(toy):
    toy.write(EVERY_VERDICT)
    assert toy.run("--timeout", 2) == 1
    assert toy.verdicts == {
        "passes": "pass",
        "fails": "fail",
        "segfaults": "crash",
        "hangs": "hang",
        "exits": "crash",
        "falls_back": "fallback",
        "is_unsupported": "unsupported",
        "comes_last": "pass",
    }
    assert "Segmentation fault" in toy.cases["segfaults"]["reason"]
    assert "in test_segfaults" in toy.cases["segfaults"]["log"]
    assert "in test_hangs" in toy.cases["hangs"]["log"]
    assert toy.results["complete"]
    suite = ElementTree.parse(toy.out / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("8132")


def test_a_pass_on_the_host_does_not_qualify(toy):
    toy.write("def test_passes(): assert 1")
    assert toy.run() == 0
    assert toy.results["format"] == 1
    assert not toy.results["qualified"]
    assert "NOT QUALIFIED" in toy.output


@pytest.mark.parametrize(("arguments", "qualified"), [((), True), (("-k", "passes"), False)])
def test_only_an_unfiltered_run_on_the_hardware_qualifies(toy, arguments, qualified):
    toy.write("def test_passes(): assert 1", '("rocm", "cpu")')
    assert toy.run(*arguments, device="rocm") == 0
    assert toy.results["qualified"] is qualified


def test_a_run_in_which_nothing_passed_is_no_success(toy):
    toy.write('def test_skips(): unsupported("no")\ndef test_other(): fallback("no")')
    assert toy.run() == 3


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("quick", {"everywhere[one]", "opted_in[odd]"}),
        ("standard", {"everywhere[one]", "everywhere[two]", "opted_in[odd]"}),
        ("full", {"everywhere[one]", "everywhere[two]", "opted_in[odd]", "slow[one]", "slow[two]"}),
    ],
)
def test_levels_select_cases_and_configurations(toy, level, expected):
    toy.write(CONFIGURED_CASES, CONFIGURATIONS)
    assert toy.run("--level", level) == 0
    assert toy.verdicts == dict.fromkeys(expected, "pass")


def test_list_runs_nothing_and_keywords_match_configurations(toy):
    toy.write(CONFIGURED_CASES, CONFIGURATIONS)
    assert toy.run("--list", "-k", "two") == 0
    assert toy.output.split() == ["test_toy.py::test_everywhere[two]"]
    assert not toy.out.exists()


def test_the_repro_command_repeats_the_failure_alone(toy):
    toy.write(
        """
        @pytest.mark.parametrize("text", ["fine", "it's $(touch x) <b>"])
        def test_quoting(text, seed, run): assert text == "fine", f"{seed} {run.options}"
        """,
        '("npu", "cpu"), options=[Option("--name", "a name")]',
    )
    assert toy.run("--seed", 5, "--name=-a b") == 1
    first = toy.results["cases"][1]
    again = subprocess.run(first["repro"], shell=True, cwd=toy.folder, env=toy.environment)
    assert again.returncode == 1
    assert [case["reason"] for case in toy.results["cases"]] == [first["reason"]]
    assert not (toy.folder / "x").exists()


def test_exit_first_leaves_the_run_incomplete(toy):
    toy.write(EVERY_VERDICT)
    assert toy.run("-x") == 1
    assert list(toy.verdicts) == ["passes", "fails"]
    assert not toy.results["complete"]


def test_a_crash_at_exit_is_a_failure(toy):
    toy.write("import atexit\ndef test_passes(): assert atexit.register(os.abort)")
    assert toy.run() == 1
    assert [case["verdict"] for case in toy.results["cases"]] == ["pass", "crash"]


def test_a_retired_worker_is_replaced(toy):
    toy.write("""
        def test_first(record): record(pid=os.getpid())
        def test_spoils(record): record(pid=os.getpid()); retire_worker()
        def test_after(record): record(pid=os.getpid())
    """)
    assert toy.run() == 0
    first, spoils, after = (case["facts"]["pid"] for case in toy.cases.values())
    assert first == spoils != after


def test_artefacts_are_listed_and_control_characters_stay_text(toy):
    toy.write(r"""
        def test_saves(artefacts):
            (artefacts / "input.txt").write_text("x")
            raise ValueError("\x1b[2J\x00 ]]> [red]")
    """)
    assert toy.run() == 1
    assert (toy.out / toy.cases["saves"]["artefacts"][0]).read_text() == "x"
    assert r"\x1b[2J\x00 ]]> [red]" in toy.output
    assert "]]>" in ElementTree.parse(toy.out / "junit.xml").find(".//failure").get("message")


def test_a_locale_that_lacks_a_character_does_not_end_the_run(toy):
    toy.write(r'def test_fails(): assert 0, "\u5df2"')
    assert toy.run(PYTHONIOENCODING="ascii") == 1
    assert "Traceback" not in toy.output
    assert r"\u5df2" in toy.output
    assert toy.cases["fails"]["reason"].startswith("已")


@pytest.mark.parametrize("arguments", [(), ("--list",)])
def test_a_reader_that_leaves_does_not_change_the_status(toy, arguments):
    toy.write("def test_passes(): assert 1")
    process = toy.start(*arguments)
    process.stdout.close()
    assert process.wait(120) == 0


def test_the_users_folder_cannot_change_a_verdict(toy):
    toy.write("def test_fails(): import json; assert not json.loads('1')")
    (toy.folder / "conftest.py").write_text("raise SystemExit")
    (toy.folder / "pytest.ini").write_text("[pytest]\naddopts = --deselect cases")
    assert toy.run(PYTEST_ADDOPTS="--collect-only") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-k", "a and"), "expression"),
        (("--case", "nonsense"), "no case is named 'nonsense'"),
        (("--timeout", "nan"), "positive number"),
        (("--known", "missing.txt"), "cannot read known failures"),
        (("--out", "toy/below"), "cannot write results"),
    ],
)
def test_bad_usage_names_its_cause(toy, arguments, message):
    toy.write("def test_passes(): assert 1")
    assert toy.run(*arguments) == 2
    assert message in toy.output
    assert "Traceback" not in toy.output


def test_cases_that_cannot_be_loaded_stop_the_run(toy):
    toy.write("import no_such_module")
    assert toy.run() == 3
    assert "no_such_module" in toy.output


@pytest.mark.parametrize("device", ["npu", "auto"])
def test_a_node_with_no_working_card_never_falls_back(toy, device):
    toy.write("def test_passes(): assert 1")
    assert toy.run(device=device, ASCEND_RT_VISIBLE_DEVICES="99") == 3
    assert "no working npu device" in toy.output
    assert not toy.results["complete"]


def test_a_verdict_is_the_same_in_ci(toy):
    toy.write("def test_a(): assert 'CI' not in os.environ and 'CIRCLE' in os.environ")
    assert toy.run(CI="true", CIRCLE="1") == 0


def test_pythonoptimize_turns_no_check_off(toy):
    toy.write("""
        import subprocess, sys
        def test_child(): assert subprocess.run([sys.executable, "-c", "assert 0"]).returncode
    """)
    assert toy.run(PYTHONOPTIMIZE="1") == 0


def test_a_mistyped_flag_leaves_nothing_green(toy, save_results):
    toy.write("def test_passes(): assert 1")
    save_results("results/toy", {"a": "pass"}, qualified=True)
    assert (toy.run("--levle", "quick"), toy.results["qualified"]) == (2, False)


def test_a_card_that_hangs_again_and_again_is_given_up(toy):
    toy.write("@pytest.mark.parametrize('n', range(99))\ndef test_hangs(n): time.sleep(600)")
    assert toy.run("--timeout", 0.1) == 1
    assert (len(toy.cases), "5 hangs in a row" in toy.results["error"]) == (5, True)


def test_a_plain_known_failure_excuses_no_crash(toy):
    toy.write("def test_a(): os.abort()\ndef test_b(): os.abort()\ndef test_c(): assert 0")
    (toy.folder / "known").write_text("*  # all\n*test_b  # it crashes\n  verdict: crash")
    toy.run("--known", "known")
    assert toy.verdicts == {"a": "crash", "b": "known", "c": "known"}


def test_options_take_choices_and_numbers(toy):
    toy.write(
        "def test_a(run): assert run.options == {'count': 1, 'mode': 'a'}",
        """("npu", "cpu"), options=[Option("--count", "", "integer"),
        Option("--mode", "", choices=["a"])]""",
    )
    assert toy.run("--count", 1, "--mode", "a") == 0
    assert toy.run("--count", 0) == 1
    assert "--count=0" in toy.cases["a"]["repro"]
    assert toy.run("--mode", "b") == 2


def test_a_run_does_not_replace_the_results_of_another_suite(toy, save_results):
    toy.write("def test_passes(): assert 1")
    path = save_results("job", {"a": "fail"}, suite="other")
    before = path.read_text()
    assert toy.run("--out", "job", "--exit-zero") == 2
    assert ("holds results of other" in toy.output, path.read_text()) == (True, before)


@pytest.mark.parametrize(
    "arguments", [("--known", "missing"), ("--baseline", "no"), ("-k", "typo")]
)
def test_a_run_that_proves_nothing_leaves_nothing_green(toy, save_results, arguments):
    toy.write("def test_passes(): assert 1")
    save_results("results/toy", {"a": "pass"}, qualified=True)
    assert toy.run(*arguments) in (2, 3)
    assert not toy.results["qualified"]
    assert ElementTree.parse(toy.out / "junit.xml").find(".//error") is not None


def test_a_flood_of_output_reaches_no_file(toy):
    toy.write("""
        import stat
        def test_floods():
            for _ in range(64): os.write(1, b"x" * 2**20)
            print("the end")
            assert not stat.S_ISFIFO(os.fstat(1).st_mode)
    """)
    assert toy.run() == 1
    assert "xthe end" in toy.cases["floods"]["log"]
    assert len(toy.cases["floods"]["log"]) < 40_000


def test_a_terminal_log_on_a_full_disk_costs_no_result(toy):
    toy.write("def test_passes(): assert 1")
    with open("/dev/full", "w") as full:
        process = subprocess.run([toy.command, "--device=cpu"], cwd=toy.folder, stdout=full)
    assert (process.returncode, toy.verdicts) == (0, {"passes": "pass"})


def test_results_that_cannot_be_written_are_saved_elsewhere(toy):
    toy.write("""
        def test_passes(run):
            while not os.path.exists(f"{run.out}/report.html"): time.sleep(0.01)
            os.rename(run.out, "moved")
            os.symlink("/dev/full", run.out)
    """)
    assert toy.run(TMPDIR=str(toy.folder)) == 3
    (rescued,) = toy.folder.glob("results-*/results.json")
    assert str(rescued.parent) in toy.output
    assert '"verdict": "pass"' in rescued.read_text()


def test_a_failure_on_a_full_disk_names_the_disk(toy):
    toy.write("def test_fails(): assert 0")
    every_disk_is_full = "import accel_testkit.files as f; f.FULL_DISK_BYTES = 2**80\nimport sys"
    toy.command.write_text(toy.command.read_text().replace("import sys", every_disk_is_full))
    assert toy.run() == 1
    assert f"the disk of {toy.out} is full" in toy.cases["fails"]["reason"]


def test_a_repro_command_works_from_any_folder(toy):
    toy.write(
        "def test_a(run):\n import mine; assert not open(run.options['op'][:-3]).read()",
        '("npu", "cpu"), options=[Option("--op", "")], variables=["PYTHONPATH"]',
    )
    (toy.folder / "mine.py").write_text("# wrong")
    assert toy.run("--op", "mine.py:op", PYTHONPATH=".") == 1
    (elsewhere := toy.folder / "elsewhere").mkdir()
    command = toy.cases["a"]["repro"]
    subprocess.run(command, shell=True, cwd=elsewhere, env=toy.environment)
    assert "assert not '# wrong'" in (elsewhere / "results/toy/results.json").read_text()


@pytest.mark.parametrize("stop", ["assert 0", "breakpoint()\n pass"])
def test_pdb_gives_a_prompt_inside_the_case(toy, stop):
    toy.write(f"def test_a():\n answer = 6 * 7\n {stop}")
    command = [toy.command, "--device=cpu", "--pdb", "--case", "test_toy.py::test_a"]
    process = subprocess.run(
        command, cwd=toy.folder, input="p answer\nq\n", capture_output=True, text=True
    )
    assert "(Pdb) 42" in process.stdout
    assert toy.verdicts == {"a": "fail"}
