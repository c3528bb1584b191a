"""Runs the manual's 7B and 70B jobs, and holds it to its answers. `nox -s full-size` runs this."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent
PAGE = PACKAGE.parent.parent / "docs" / "acl-sim-fit.md"
JOBS = re.findall(r"^acl-sim run (.*?) +# (.*)", PAGE.read_text(), re.MULTILINE)


def test_the_manual_shows_three_jobs():
    assert len(JOBS) == 3


@pytest.mark.parametrize(("words", "answer"), JOBS)
def test_the_answer_is_the_manuals(words, answer, tmp_path):
    (tmp_path / "llama.py").symlink_to(PACKAGE / "examples" / "llama.py")
    command = [sys.executable, "-m", "acl_sim", "run", "--json", "run.json", *shlex.split(words)]
    status = subprocess.call(command, cwd=tmp_path)
    (card,) = json.loads((tmp_path / "run.json").read_text())["summary"]["cards"]
    if answer == "does not fit":
        assert (status, card["fits"]) == (1, False)
    else:
        assert status == 0
        assert answer.startswith(f"fits: {card['peak_used'] / 2**30:.1f}")


if __name__ == "__main__":
    sys.exit(pytest.main(["-q", __file__, *sys.argv[1:]]))
