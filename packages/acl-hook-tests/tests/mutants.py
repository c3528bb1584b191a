"""Broken hooks, each with the cases of `--hook` that must reject it, and a broken stack."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from accel_testkit.mutants import Mutant, run_mutants
from acl_hook_tests.interposition.toolchain import compile_library
from acl_sim import activate

HOOKS = (Path(__file__).with_name("native") / "hooks.c").read_text()
SLICER = (Path(__file__).with_name("native") / "slicer.c").read_text()
SUITE = [sys.executable, "-m", "acl_hook_tests", "--device", "sim"]
EXPORT = '#include "interposer.h"\nEXPORT '

FAULTS = {
    "talks_on_stdout": "trivial",
    "resolves_at_load": "unchanged and plain",
    "drops_end_of_copy": "unchanged and plain",
    "needs_main_thread": "unchanged and plain",
    "dies_in_workers": "spawned and plain",
    "crashes_at_exit": "exit_cleanly and plain",
    "skips_later_hooks": "coexists and plain",
    "swallows_frees": "coexists and plain",
    "forwards_twice": "coexists and plain",
    "hides_failure": "out_of_memory and plain",
    "sums_over_cards": "cards_apart",
}
SLICER_FAULTS = {
    "wraps_beyond_limit": "near_the_limit",
    "reports_stale_figure": "follows_an_allocation",
    "forgets_virtual_memory": "follows_an_allocation",
    "refunds_less": "drift",
    "charges_refusals": "near_the_limit",
    "gives_two_totals": "between_functions",
    "counts_too_many_cards": "count_agrees",
    "gives_physical_id": "current_card",
    "completes_early": "complete_means_done",
    "keeps_pages_asleep": "sleeps_and_wakes",
}
# Each costs a start-up of torch or several, so they are left to all_mutants.py.
SLOW = {
    "resolves_at_load",
    "needs_main_thread",
    "dies_in_workers",
    "crashes_at_exit",
    "skips_later_hooks",
    "swallows_frees",
    "forwards_twice",
    "hides_failure",
    "sums_over_cards",
    "misspells_its_symbol",
    "lookups_ignore_preload",
    "reports_stale_figure",
    "forgets_virtual_memory",
    "charges_refusals",
    "gives_two_totals",
    "counts_too_many_cards",
    "gives_physical_id",
    "keeps_pages_asleep",
}
# torch_npu then resolves as it did before it knew of preloads.
HIDES_PRELOAD = """
#include <dlfcn.h>
#include <string.h>
#include "interposer.h"
EXPORT char *getenv(const char *name) {
    char *(*next)(const char *) = dlsym(RTLD_NEXT, "getenv");
    return strcmp(name, "LD_PRELOAD") ? next(name) : NULL;
}
"""


def check_hook(library, cases):
    level = "quick"
    if "cards_apart" in cases:
        level = "full"
    elif "spawned" in cases:
        level = "standard"
    return [*SUITE, "--level", level, "--hook", str(library), "-k", cases]


def broken_hooks(folder):
    def mutant(name, cases, source, *flags):
        return Mutant(
            name, check_hook(compile_library(folder / f"{name}.so", source, *flags), cases)
        )

    for fault, cases in FAULTS.items():
        yield mutant(fault, cases, HOOKS, f"-DFAULT={fault}")
    for fault, cases in SLICER_FAULTS.items():
        yield mutant(fault, cases, SLICER, f"-DFAULT={fault}")
    yield mutant("exports_nothing", "exports", "int aclrtFree(void) { return 0; }")
    compile_library(folder / "libhelper.so", "")
    needs_helper = [f"-L{folder}", "-Wl,--no-as-needed", "-lhelper"]
    lost = mutant("has_no_search_path", "trivial", HOOKS, *needs_helper)
    yield Mutant(lost.name, lost.command, {"LD_LIBRARY_PATH": str(folder)})
    misspelt = EXPORT + "int aclrtMallocAlign23(void) { return 0; }"
    yield mutant("misspells_its_symbol", "stack_calls", misspelt)


def check_faults(folder, left_out):
    activate(os.environ)  # compiles the simulator before the clock of any case runs
    # Without these controls, a case that rejects every hook would catch them all.
    sound = compile_library(folder / "sound.so", HOOKS)
    slicer = compile_library(folder / "slicer.so", SLICER)
    cases = "(unchanged and plain) or trivial or exports"
    if not left_out:
        cases += " or plain or cards_apart or queries or stack_calls"
    controls = [check_hook(sound, cases), check_hook(slicer, "queries")]
    for command in controls:
        done = subprocess.run([*command, "--out", folder / "out"], capture_output=True, text=True)
        if done.returncode:
            print(f"A sound hook does not pass:\n{done.stdout}{done.stderr}")
            return 1
    hiding = compile_library(folder / "hides_preload.so", HIDES_PRELOAD)
    stack = Mutant("lookups_ignore_preload", [*SUITE, "-k", "bypass"], {"LD_PRELOAD": str(hiding)})
    # The controls have passed, so the one that run_mutants repeats can be short.
    control = check_hook(sound, "exports")
    hooks = [replace(mutant, control=control) for mutant in broken_hooks(folder)]
    chosen = [mutant for mutant in [*hooks, stack] if mutant.name not in left_out]
    return run_mutants("Faults planted in hooks and the stack", chosen)


def main(left_out=()):
    with tempfile.TemporaryDirectory() as scratch:
        return check_faults(Path(scratch), left_out)


if __name__ == "__main__":
    sys.exit(main(left_out=SLOW))
