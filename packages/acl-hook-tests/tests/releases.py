"""Runs the graph and hook suites on real torch_npu releases, on the simulator.

On each, every failure must be a shipped known defect, and every shipped defect must be met. It
installs each torch once, under .nox/_releases, and takes some gigabytes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from accel_testkit import Table, read_defects
from accel_testkit.reports.terminal import make_console, print_table

ROOT = Path(__file__).resolve().parents[3]
HOME = ROOT / ".nox" / "_releases"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
RELEASES = ("2.9.0", "2.10.0", "2.10.0.post7", "2.12.0", "2.13.0")
SUITES = ("npu-graph-tests", "acl-hook-tests")
PACKAGES = ("shared", "packages/acl-sim", *(f"packages/{suite}" for suite in SUITES))


def pip(environment, *arguments):
    return [environment / "bin/python", "-m", "pip", "install", "--quiet", *arguments]


def install_torch(series):
    """torch_npu refuses the CUDA build that PyPI has for x86-64."""
    base = HOME / f"torch-{series}"
    done = base / "installed"
    if done.exists():
        return base
    print(f"Installing torch {series} in {base}", flush=True)
    subprocess.run([sys.executable, "-m", "venv", "--clear", base], check=True)
    from_pip = pip(base, f"torch=={series}.0+cpu", "numpy")
    if subprocess.run(from_pip, capture_output=True).returncode:
        if shutil.which("micromamba"):
            shutil.rmtree(base)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", base]
            create += ["--override-channels", "--channel", "conda-forge"]
            subprocess.run([*create, "python=3.11", f"pytorch-cpu={series}", "numpy"], check=True)
        else:
            subprocess.run([*from_pip, "--extra-index-url", CPU_INDEX], check=True)
    done.touch()
    return base


def install_release(release):
    base, environment = install_torch(".".join(release.split(".")[:2])), HOME / release
    done = environment / "installed"
    if not done.exists():
        subprocess.run([base / "bin/python", "-m", "venv", "--clear", environment], check=True)
        (site,) = environment.glob("lib/python*/site-packages")
        shared = base / site.relative_to(environment)
        (site / "stack.pth").write_text(f"import site; site.addsitedir({str(shared)!r})\n")
        subprocess.run(pip(environment, "--no-deps", f"torch-npu=={release}"), check=True)
    subprocess.run(pip(environment, *(ROOT / each for each in PACKAGES)), check=True)
    done.touch()
    return environment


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
    return results


def surprises(suite, results, level):
    """Failures that no shipped defect explains, and shipped defects that are not true."""
    found = [
        f"{case['id']}: {case['reason'][:300]}"
        for case in results["cases"]
        if case["verdict"] in ("fail", "crash", "hang")
    ]
    shipped = ROOT / "packages" / suite / "src" / suite.replace("-", "_") / "known-defects.txt"
    if level != "quick" and shipped.exists():
        expected = {defect.name for defect in read_defects(shipped, results["environment"])}
        found += [f"{name} was expected, but not met" for name in expected - defects_met(results)]
    return found


def defects_met(results):
    return {case["defect"] for case in results["cases"] if case.get("defect")}


def main():
    parser = argparse.ArgumentParser("nox -s releases --", description=__doc__)
    parser.add_argument("releases", nargs="*", default=RELEASES, metavar="RELEASE")
    parser.add_argument("--suites", default=",".join(SUITES), metavar="A,B")
    parser.add_argument("--level", default="standard", choices=["quick", "standard", "full"])
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "releases")
    arguments = parser.parse_args()
    rows, problems = [], []
    for release in arguments.releases:
        environment = install_release(release)
        for suite in arguments.suites.split(","):
            results = run_suite(
                environment, suite, arguments.out / release / suite, arguments.level
            )
            verdicts = Counter(case["verdict"] for case in results["cases"])
            counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
            rows.append([release, suite, counts, ", ".join(sorted(defects_met(results)))])
            problems += [
                f"{release}: {each}" for each in surprises(suite, results, arguments.level)
            ]
    columns = ["torch_npu", "suite", "results", "known defects met"]
    print_table(make_console(), Table("Releases on the simulator", columns, rows))
    print(f"The reports are in {arguments.out}", *problems, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"cannot install the releases: {error}")
