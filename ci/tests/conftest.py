import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

MANIFEST = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "{version}"
readme = "README.md"
dependencies = {needs}
optional-dependencies = {{ more = {extra} }}

[tool.accel]
session = "{name}"
{settings}
"""


class Repository:
    """A small monorepo under git, with the real noxfile.

    `top` needs `middle`, which needs `kit`. `suite` needs `kit`, and `sim` through an extra.
    """

    def __init__(self, root):
        self.root = root
        shutil.copytree(ROOT / "ci", root / "ci", ignore=shutil.ignore_patterns("tests", "__py*"))
        for name in ("noxfile.py", ".gitignore"):
            shutil.copy(ROOT / name, root)
        self.write("README.md")
        self.write("docs/page.md")
        self.add_package("kit", "1.0+mono", folder="shared")
        self.add_package("middle", "1.0+mono", needs=["kit==1.0+mono"])
        self.add_package("sim", "1.0+mono")
        self.add_package("top", needs=["Middle==1.0+mono"])
        self.add_package(
            "suite", needs=["kit==1.0+mono"], extra=["sim==1.0+mono"], settings='command = "suite"'
        )
        self.write("packages/suite/tests/mutants.py")
        self.git("init", "--initial-branch=main")
        self.commit()

    def add_package(self, name, version="1.0", needs=(), extra=(), settings="", folder=None):
        folder = folder or f"packages/{name}"
        manifest = MANIFEST.format(
            name=name, version=version, needs=list(needs), extra=list(extra), settings=settings
        )
        self.write(f"{folder}/pyproject.toml", manifest)
        self.write(f"{folder}/README.md")
        self.write(f"{folder}/CHANGELOG.md", "# Changelog\n\n## 1.0\n\nThe first.\n")
        self.write(f"{folder}/src/{name}/__init__.py", f"NAME = {name!r}\n")

    def write(self, name, text="# text\n"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def git(self, *arguments):
        settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"]
        options = [word for setting in settings for word in ("-c", setting)]
        subprocess.run(["git", *options, *arguments], cwd=self.root, check=True)

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Change")

    def nox(self, *arguments):
        command = [sys.executable, "-m", "nox", *arguments]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")
