"""The manual is the contract, so its examples and commands are run. `nox -s manual` runs this.

A command that takes minutes or needs a card is only given to its program's own parser.
"""

import functools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from accel_testkit.command import arguments, tools
from accel_testkit.command.defects import shipped_files
from accel_testkit.command.registry import installed_suites, load_suite
from accel_testkit.defect_scripts import signs_of
from accel_testkit.verdict.known import read_known, script_of
from ci import defect_table
from ci.packages import ROOT, all_packages, read_package
from ci.releases import RELEASES, SAMPLES

PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *(package.folder / "README.md" for package in all_packages().values()),
]
WRAPPERS = ("acl-sim", "acl-trace", "rocshmem4py-run")
# What the examples take to be there.
USERS_FILES = ("train.py", "serve.py", "program.py", "your_script.py", "libmine.so", "cases.csv")
MLA_ARGUMENTS = """
from sparse_mla_specs import make_case
arguments = make_case("demo", "SWA", q_lengths=[2], kv_lengths=[9], padding=0).inputs(seed=0)
"""
MLA_TENSORS = """
import torch
q, kv, sinks = torch.ones(1, 2, 4, 512).half(), torch.ones(1, 9, 1, 512).half(), torch.ones(4)
"""
SUITE_AROUND = """
import sys
from pathlib import Path
from accel_testkit import *
{}
sys.exit(main())
"""


@functools.cache
def tokens_of(page):
    return MarkdownIt().parse(page.read_text())


def blocks(*languages):
    return [
        pytest.param(token.content, id=f"{page.relative_to(ROOT)}:{token.map[0] + 1}")
        for page in PAGES
        for token in tokens_of(page)
        if token.type == "fence" and token.info in languages
    ]


def block_with(text):
    (found,) = (each.values[0] for each in blocks("text", "python") if text in each.values[0])
    return found


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in USERS_FILES:
        (tmp_path / name).touch()
    (tmp_path / "packages").symlink_to(ROOT / "packages")

    def run_command(*words, statuses=(0,)):
        environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
        done = subprocess.run(words, env=environment, capture_output=True, text=True)
        assert done.returncode in statuses, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run_command


@functools.cache
def nox_sessions():
    listing = [sys.executable, "-m", "nox", "--noxfile", ROOT / "noxfile.py", "--list"]
    sessions = re.findall(r"^[*-] (\S+)", subprocess.check_output(listing, text=True), re.MULTILINE)
    return {name for each in sessions for name in (each, each.partition("(")[0])}


def try_command(words, run):
    program = Path(words[0]).name
    if words[0] == "ci/nox":
        try_nox(words[1:], run)
    elif program == "pip":
        for folder, extras in re.findall(
            r"\./(shared|packages/[\w-]+)(?:\[(.*?)\])?", shlex.join(words)
        ):
            assert set(extras.split(",")) <= read_package(ROOT / folder).requirements.keys()
    elif words[:2] == ["accel-testkit", "defects"]:
        assert "wrong answer" in run(*words)
    elif program == "accel-testkit":
        tools.build_parser().parse_args(words[1:])
    elif program in installed_suites():
        arguments.build_parser(load_suite(program)).parse_args(words[1:])
    elif program in WRAPPERS:
        try_wrapper(words, run)
    elif program == "pytest" and "--pyargs" in words:
        assert " passed" in run(*words)
    elif program == "srun":
        try_command(words[[Path(word).name for word in words].index("accel-testkit") :], run)


def try_nox(words, run):
    own, _, more = (shlex.split(part) for part in shlex.join(words).partition(" -- "))
    sessions = [word for word in own[1:] if word[0] != "-"] if own[0] == "-s" else []
    assert set(sessions) <= nox_sessions()
    commands = {each.session: [each.command] for each in all_packages().values() if each.command}
    commands["qualify"] = ["accel-testkit", "qualify"]
    if sessions and sessions[0] in commands:
        try_command([*commands[sessions[0]], *more], run)


def try_wrapper(words, run):
    if "--" not in words or words[words.index("--") + 1] == "python":
        # acl-trace exits 3 for a program that makes no call, as ours does.
        run(*words, statuses=(0, 3) if words[0] == "acl-trace" else (0,))
        return
    split = words.index("--") + 1
    run(*words[:split], "true")
    try_command(words[split:], run)


@pytest.mark.parametrize("block", blocks("sh"))
def test_commands(block, run):
    if "[compiler]" in block:
        pytest.skip("`nox -s compiler` installs the vendor's compiler, and runs it")
    if "llama.py" in block:
        pytest.skip("`nox -s full-size` runs these, which take a minute")
    text = re.sub(r'"\$\((.*?)\)"', lambda inner: run(*inner[1].split()).strip(), block)
    lines = text.replace("\\\n", " ").replace("&&", "\n").splitlines()
    for words in filter(None, (shlex.split(line, comments=True) for line in lines)):
        try_command(words, run)


@pytest.mark.parametrize("block", blocks("python"))
def test_python(block, run):
    Path("example.py").write_text(block)
    if "import torch_npu" in block:
        shown = block_with("acl-sim: race:").splitlines()
        Path("example.py").rename("racy.py")
        output = run(*shlex.split(shown[0])[1:], statuses=(66,)).replace(f"{Path.cwd()}/", "")
        assert [line for line in shown[1:] if line not in output] == []
    elif "ROWS = " in block:
        assert "MyNorm" in run("acl-sim", "ops", "--operators", "example.py", "MyNorm")
    elif "def test_negation" in block:
        pytest.skip("it runs as the case of the manual's suite")
    elif "Suite(" in block:
        Path("cases").mkdir()
        Path("cases/test_mine.py").write_text(block_with("def test_negation"))
        Path("example.py").write_text(SUITE_AROUND.format(block_with("Suite(")))
        assert "1 passed" in run("python", "example.py")
    elif "def test_put(pe)" in block:
        cases = load_suite("rocshmem4py-tests").cases
        Path("cases").mkdir()
        Path("cases/conftest.py").write_text((cases / "conftest.py").read_text())
        Path("cases/test_mine.py").write_text(f"from rocshmem4py.harness.pe import expect\n{block}")
        suite = "from dataclasses import replace\nfrom rocshmem4py.suite import SUITE\n"
        suite += "main = lambda: run_suite(replace(SUITE, cases=Path('cases').absolute()))"
        Path("example.py").write_text(SUITE_AROUND.format(suite))
        assert "1 passed" in run("python", "example.py", "--transport=shm", "-k", "shm-2")
    else:
        given = MLA_ARGUMENTS + MLA_TENSORS if "sparse_mla_specs" in block else ""
        Path("example.py").write_text(given + block)
        run("python", "example.py")


def test_files(run):
    Path("known.txt").write_text(block_with("defect: early-reuse"))
    assert len(read_known(Path("known.txt"))) == 3
    Path("accepted.txt").write_text(block_with("race: loader.py"))
    run("acl-sim", "run", "--suppress", "accepted.txt", "--", "true")
    Path("cases.csv").write_text(block_with("testcase_name,"))
    assert "decode" in run("sparse-mla-specs", "--cases", "cases.csv", "--list")


def test_the_table_of_defects_is_current():
    assert defect_table.PAGE.read_text() == defect_table.page(), "run python -m ci.defect_table"


@pytest.mark.parametrize("name", installed_suites())
def test_each_defect_has_a_script_or_names_the_vendors_test(name):
    suite = load_suite(name)
    for path in shipped_files(suite, "rocm" if "rocm" in suite.devices else "npu"):
        entries = [entry for entry in read_known(path) if not entry.vendor_test]
        scripts = {script_of(entry.defect.name, path) for entry in entries}
        assert scripts == set(path.with_name("defects").glob("*.*"))
        assert all(map(signs_of, scripts))


def test_suites_claim_just_the_releases_that_they_are_run_on():
    claims = {name: tuple(load_suite(name).run_on) for name in installed_suites()}
    assert claims == {name: RELEASES if name in SAMPLES else () for name in claims}


def test_every_flag_in_a_table_of_options_exists(run):
    commands = [
        *([name] for name in (*installed_suites(), *WRAPPERS[1:])),
        *(["accel-testkit", name] for name in ("qualify", "merge", "compare", "check", "doctor")),
        *(["acl-sim", name] for name in ("run", "ops")),
        ["pytest"],
    ]
    helps = " ".join(run(*command, "--help") for command in commands)
    cells = re.findall(r"^\| (`-.*?) \| ", "\n".join(map(Path.read_text, PAGES)), re.MULTILINE)
    flag = r"(?<![\w-])--[a-z][a-z-]*"
    assert set(re.findall(flag, " ".join(cells))) <= set(re.findall(flag, helps))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
