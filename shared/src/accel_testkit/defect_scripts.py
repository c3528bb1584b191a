"""Runs the scripts of the suites' shipped defects. Each must show its defect just where expected.

    python -m accel_testkit.defect_scripts --chip Ascend910B3 SUITE...

A script's docstring ends with lines `Fails with: TEXT`, so that it cannot fail for another reason
unnoticed. Scripts are forked from this process, since importing torch takes most of their time.
"""

from __future__ import annotations

import argparse
import ast
import gc
import importlib
import os
import runpy
import shutil
import signal
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from accel_testkit.command.defects import shipped_files
from accel_testkit.command.registry import load_suite
from accel_testkit.errors import Exit
from accel_testkit.node.doctor.inventory import package_versions
from accel_testkit.verdict.known import read_defects, script_of

SIGN = "Fails with: "
SECONDS = 300
# None of these starts a card, or reads a variable that a script sets.
PRELOADED = ("torch", "torch_npu", "torch._dynamo", "torch._inductor.compile_fx")
_kept_until_exit: list[object] = []


def signs_of(script: Path) -> list[str]:
    if script.suffix == ".cpp":
        lines = [line.removeprefix("// ") for line in script.read_text().splitlines()]
    else:
        lines = (ast.get_docstring(ast.parse(script.read_text())) or "").splitlines()
    return [line.removeprefix(SIGN) for line in lines if line.startswith(SIGN)]


def run_forked(script: Path) -> tuple[int, str]:
    """The status and the output. The child leaves as a program does, since exits have defects."""
    folder = Path(tempfile.mkdtemp(prefix="defect-script-"))
    log = folder / "output.txt"
    sys.stdout.flush()
    if not (child := os.fork()):
        os.chdir(folder)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = str(folder)
        with log.open("w") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        signal.alarm(SECONDS)
        if "TORCH_DEVICE_BACKEND_AUTOLOAD" in script.read_text():  # it must start without torch_npu
            os.execv(sys.executable, [sys.executable, str(script)])
        sys.argv = [str(script)]
        _kept_until_exit.append(runpy.run_path(str(script), run_name="__main__"))
        sys.exit()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    output = log.read_text(errors="replace")
    shutil.rmtree(folder)
    return status, output + (f"\nkilled by signal {-status}" if status < 0 else "")


def problem_with(script: Path, is_expected: bool) -> str | None:
    if not script.exists():
        return "there is no script"
    if not (signs := signs_of(script)):
        return f"its docstring has no line `{SIGN}TEXT`"
    status, output = run_forked(script)
    # A traceback quotes the script's own lines.
    source = {line.strip() for line in script.read_text().splitlines()}
    said = "\n".join(line for line in output.splitlines() if line.strip() not in source)
    is_shown = any(sign in said for sign in signs)
    print(f"{script.stem}: {'shown' if is_shown else f'not shown (status {status})'}")
    if is_shown == is_expected:
        return None
    claim = "is expected, but not shown" if is_expected else "is shown, but not expected"
    return f"the defect {claim}:\n{output[-1500:]}"


def check_scripts(known: Path, facts: dict[str, str], names: Collection[str], all_: bool) -> int:
    """Those of the CPU's back end are expected too, since any machine can run them."""
    environments = [{**facts, "device": "npu"}, {**facts, "device": "cpu", "chip": ""}]
    expected = {defect.name for each in environments for defect in read_defects(known, each)}
    problems = 0
    for defect in read_defects(known):
        is_expected = defect.name in expected
        if (defect.name in names) if names else (all_ or is_expected):
            script = script_of(defect.name, known)
            if problem := problem_with(script, is_expected):
                print(f"PROBLEM {defect.name}: {problem}")
                problems += 1
    return problems


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Run the scripts of the suites' defects.")
    parser.add_argument("suites", nargs="+", metavar="SUITE")
    parser.add_argument("--chip", required=True, help="this node's, such as Ascend910B3")
    parser.add_argument("--all", action="store_true", help="also those that are not expected")
    parser.add_argument("--only", action="append", default=[], metavar="DEFECT")
    arguments = parser.parse_args(argv)
    facts = {**package_versions(()), "chip": arguments.chip}
    files = [path for name in arguments.suites for path in shipped_files(load_suite(name), "npu")]
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()  # so that no child visits, and thereby copies, all that was imported
    problems = sum(check_scripts(path, facts, arguments.only, arguments.all) for path in files)
    return Exit.FAILED if problems else Exit.PASSED


if __name__ == "__main__":
    sys.exit(main())
