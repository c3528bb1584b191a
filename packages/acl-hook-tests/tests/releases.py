"""Shows that the suite tells two real torch_npu releases apart, and runs the graph suite on both.

It installs torch 2.10 once, under .nox/_releases, and takes some gigabytes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from accel_testkit import Table
from accel_testkit.reports.terminal import make_console, print_table

ROOT = Path(__file__).resolve().parents[3]
PACKAGES = ("shared", "packages/acl-sim", "packages/acl-hook-tests", "packages/npu-graph-tests")
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# Whether looked-up symbols reach a preloaded library.
HOOKABLE = {"2.10.0": False, "2.10.0.post4": True}
BYPASS = "looked-up symbols bypass the preload"


def pip(environment, *arguments):
    return [environment / "bin/python", "-m", "pip", "install", "--quiet", *arguments]


def install_torch(base):
    """torch_npu refuses the CUDA build that PyPI has for x86-64."""
    done = base / "installed"
    if done.exists():
        return
    print(f"Installing torch 2.10 in {base}", flush=True)
    subprocess.run([sys.executable, "-m", "venv", "--clear", base], check=True)
    from_pip = pip(base, "torch==2.10.0+cpu", "numpy")
    if subprocess.run(from_pip, capture_output=True).returncode:
        if shutil.which("micromamba"):
            shutil.rmtree(base)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", base]
            create += ["--override-channels", "--channel", "conda-forge"]
            subprocess.run([*create, "python=3.11", "pytorch-cpu=2.10", "numpy"], check=True)
        else:
            subprocess.run([*from_pip, "--extra-index-url", CPU_INDEX], check=True)
    done.touch()


def install_release(environment, base, release):
    done = environment / "installed"
    packages = [ROOT / each for each in PACKAGES]
    if not done.exists():
        subprocess.run([base / "bin/python", "-m", "venv", "--clear", environment], check=True)
        (site,) = environment.glob("lib/python*/site-packages")
        shared = base / site.relative_to(environment)
        (site / "stack.pth").write_text(f"import site; site.addsitedir({str(shared)!r})\n")
        subprocess.run(pip(environment, "--no-deps", f"torch-npu=={release}"), check=True)
    subprocess.run(pip(environment, *packages), check=True)
    done.touch()


def run_suite(environment, command, out, level):
    print(f"Running {command} on torch_npu {environment.name}", flush=True)
    shutil.rmtree(out, ignore_errors=True)
    process = subprocess.run(
        [environment / "bin" / command, "--device", "sim", "--level", level, "--out", out],
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        capture_output=True,
        text=True,
    )
    if process.returncode not in (0, 1):
        sys.exit(f"{command} could not run:\n{process.stdout}{process.stderr}")
    results = json.loads((out / "results.json").read_text())
    found = results["environment"]["versions"]["torch_npu"]
    if found != environment.name:
        sys.exit(f"{command} ran on torch_npu {found}, not {environment.name}")
    return process.returncode, results["cases"]


def counts(cases):
    verdicts = Counter(case["verdict"] for case in cases)
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())


def surprises(release, status, cases):
    if HOOKABLE[release]:
        return [f"the hook suite fails on {release}"] if status else []
    failed = [case for case in cases if case["verdict"] in ("fail", "crash", "hang")]
    if not failed:
        return [f"the hook suite passes on {release}"]
    return [
        f"{case['id']} fails on {release} for another reason: {case['reason']}"
        for case in failed
        if BYPASS not in case["reason"]
    ]


def main():
    parser = argparse.ArgumentParser("nox -s releases --", description=__doc__)
    parser.add_argument("--level", default="standard", choices=["quick", "standard", "full"])
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "releases")
    arguments = parser.parse_args()
    home = ROOT / ".nox" / "_releases"
    install_torch(home / "torch")
    rows, problems = [], []
    for release in HOOKABLE:
        environment, out = home / release, arguments.out / release
        install_release(environment, home / "torch", release)
        status, hooks = run_suite(environment, "acl-hook-tests", out / "hooks", arguments.level)
        problems += surprises(release, status, hooks)
        # What it finds is a fact about the release, so it is shown and not judged.
        _, graph = run_suite(environment, "npu-graph-tests", out / "graph", arguments.level)
        rows.append([release, counts(hooks), counts(graph)])
    columns = ["torch_npu", "acl-hook-tests", "npu-graph-tests"]
    print_table(make_console(), Table("Releases on the simulator", columns, rows))
    print(f"The reports are in {arguments.out}", *problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"cannot install the releases: {error}")
