import subprocess
import zipfile

import pytest

from ci.packages import all_packages
from ci.readiness import reasons_to_refuse


def refusal_of(repository, name, tag=None):
    return "\n".join(reasons_to_refuse(repository.root, all_packages(repository.root)[name], tag))


@pytest.mark.parametrize("name", ["kit", "top"])
def test_a_clean_tree_with_the_right_tag_is_ready(repository, name):
    repository.git("tag", f"{name}-v1.0")
    repository.git("tag", "sim-v9.9")
    assert refusal_of(repository, name, f"{name}-v1.0") == ""


@pytest.mark.parametrize("name", ["README.md", "packages/top/new.py"])
def test_a_dirty_tree_is_refused(repository, name):
    repository.write(name, "changed")
    assert f"the tree is dirty: commit or remove {name}" in refusal_of(repository, "top")


def test_a_tag_that_disagrees_is_refused(repository):
    assert "the tag sim-v1.0 disagrees" in refusal_of(repository, "top", "sim-v1.0")
    repository.git("tag", "top-v1.1")
    assert "the tag top-v1.1 disagrees with version 1.0" in refusal_of(repository, "top")


def test_a_released_version_cannot_change(repository):
    repository.git("tag", "top-v1.0")
    repository.git("tag", "sim-v1.0")
    repository.write("packages/top/src/top/new.py")
    repository.commit()
    assert "give it a new version" in refusal_of(repository, "top")
    assert refusal_of(repository, "sim") == ""


@pytest.mark.parametrize("text", ["", "## 1.0.1\nOther.", "## 1.0\n\n## 0.9\nOld.", "See 1.0"])
def test_a_missing_changelog_entry_is_refused(repository, text):
    repository.write("packages/top/CHANGELOG.md", text)
    repository.commit()
    assert "the changelog has no entry" in refusal_of(repository, "top")


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("kit", "must be pinned as kit==1.0+mono"),
        ("kit==1.0", "must be pinned as kit==1.0+mono"),
        ("top==1.0", "its version must end in +mono"),
    ],
)
def test_a_sibling_that_an_index_could_supply_is_refused(repository, requirement, message):
    repository.add_package("loose", extra=[requirement])
    repository.commit()
    assert message in refusal_of(repository, "loose")


def test_a_release_is_proved_outside_the_checkout_and_left_with_checksums(repository):
    code = "import kit, os; assert os.getcwd() in kit.__file__; print(kit.NAME * 2)"
    repository.add_package(
        "middle", "1.0+mono", ["kit==1.0+mono"], settings=f"smoke = \"python -c '{code}'\""
    )
    repository.commit()
    repository.write("packages/middle/src/middle/ignored.so")
    process = repository.nox("-s", "release", "--", "middle", "--git")
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("kitkit") == 2
    dist = repository.root / "dist"
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=dist, text=True)
    assert checked.splitlines() == [
        f"{name}-1.0+mono{ending}: OK"
        for name in ("kit", "middle")
        for ending in ("-py2.py3-none-any.whl", ".tar.gz")
    ]
    with zipfile.ZipFile(next(dist.glob("middle*.whl"))) as wheel:
        assert "middle/ignored.so" not in wheel.namelist()


def test_a_package_that_does_not_run_leaves_nothing(repository):
    repository.write("packages/sim/src/sim/__init__.py", "raise SystemExit('broken wheel')")
    repository.commit()
    process = repository.nox("-s", "release", "--", "sim")
    assert (process.returncode, "broken wheel" in process.stdout) == (1, True)
    assert not (repository.root / "dist").exists()
