import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


class Simulator:
    """Runs the command as a user would, in a child process."""

    def command(self, *words, **variables):
        return subprocess.run(
            [sys.executable, "-m", "acl_sim", *map(str, words)],
            env={**os.environ, "OMP_NUM_THREADS": "1", **variables},
            capture_output=True,
            text=True,
            timeout=900,
        )

    def python(self, code, *options, **variables):
        return self.command("run", *options, "--", sys.executable, "-c", code, **variables)

    def program(self, name, *options, **variables):
        return self.command("run", *options, "--", sys.executable, PROGRAMS / name, **variables)

    def outcome(self, name, *options, status=0, **variables):
        """The JSON on the last line of a program's output."""
        done = self.program(name, *options, **variables)
        assert done.returncode == status, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="session")
def simulator():
    return Simulator()
