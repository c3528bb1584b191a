import shutil

import pytest

from ci.selection import select, select_for

SUITE = {"suite", "tests(suite)", "mutants(suite)"}
EVERYTHING = {"ci", "kit", "middle", "sim", "top", *SUITE}


def selected(repository, base="main"):
    return set(select(repository.root, base).sessions)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([], set()),
        (["README.md", "docs/new.md", "shared/README.md", "packages/top/CHANGELOG.md"], set()),
        (["packages/top/src/top/a.py"], {"top"}),
        (["packages/top/src/top/README.md"], {"top"}),
        (["packages/middle/pyproject.toml", "docs/page.md"], {"middle", "top"}),
        (["packages/sim/src/a.cpp"], {"sim", *SUITE}),
        (["shared/src/kit/a.py"], {"kit", "middle", "top", *SUITE}),
        (["noxfile.py"], EVERYTHING),
        (["docs/page.md", "stray.txt"], EVERYTHING),
        (["packages/top-two/a.py"], EVERYTHING),
    ],
)
def test_paths_select_their_packages_and_all_dependents(repository, paths, expected):
    assert set(select_for(repository.root, paths).sessions) == expected


@pytest.mark.parametrize("state", ["untracked", "staged", "committed"])
def test_a_change_counts_in_every_state(repository, state):
    repository.git("switch", "--create", "work")
    repository.write('packages/top/src/top/文件 "a".py')
    if state == "staged":
        repository.git("add", "--all")
    if state == "committed":
        repository.commit()
    assert selected(repository) == {"top"}


def test_a_rename_counts_for_both_packages(repository):
    repository.git("mv", "packages/sim/src/sim/__init__.py", "packages/top/src/top/moved.py")
    assert selected(repository) == {"sim", "top", *SUITE}


@pytest.mark.parametrize("name", ["src/top/__init__.py", "README.md"])
def test_a_deletion_counts(repository, name):
    (repository.root / "packages/top" / name).unlink()
    assert selected(repository) == {"top"}


def test_a_deleted_package_selects_all_the_others(repository):
    shutil.rmtree(repository.root / "packages/top")
    assert selected(repository) == EVERYTHING - {"top"}


def test_what_the_base_gained_since_the_fork_does_not_count(repository):
    repository.git("branch", "work")
    repository.write("shared/src/kit/new.py")
    repository.commit()
    repository.git("switch", "work")
    assert selected(repository) == set()


@pytest.mark.parametrize("base", [None, "", "no-such-branch", "0" * 40, "--all"])
def test_a_missing_base_selects_everything(repository, base):
    assert selected(repository, base) == EVERYTHING


def test_list_prints_just_the_names(repository):
    repository.write("packages/middle/src/middle/new.py")
    process = repository.nox("-s", "changed", "--", "--base", "main", "--list")
    assert (process.returncode, process.stdout) == (0, "middle\ntop\n")


def test_the_selected_sessions_are_run(repository, monkeypatch):
    repository.write("packages/suite/src/suite/new.py")
    # Without a Python each session fails at once, after nox has found it by its name.
    monkeypatch.setenv("ACCEL_PYTHON", "false")
    process = repository.nox("-s", "changed", "--", "--base", "main")
    started = {line.split()[-1] for line in process.stderr.splitlines() if "Running sess" in line}
    assert started == {"changed", *SUITE}
    assert process.returncode == 1


def test_a_package_can_declare_an_opt_in_session(repository):
    repository.add_package("extra", settings='scripts = { soak = "tests/soak.py" }')
    assert "- soak -> Run packages/extra/tests/soak.py" in repository.nox("--list").stdout
