"""The named rules. Nothing else decides anything."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from accel_testkit.errors import Exit
from accel_testkit.verdict import faults, gaps
from accel_testkit.verdict.evidence import Evidence, Finding

BAD, UNPROVEN, DEFECTIVE, EXPECTED = Exit.FAILED, Exit.CANNOT_RUN, Exit.RELEASE_DEFECT, Exit.PASSED
AGAIN = "run again"


@dataclass(frozen=True)
class Rule:
    name: str
    find: Callable[[Evidence], Iterable[Finding]]
    in_gate: Exit
    """The status that it calls for in `qualify`, and in a merge of runs on hardware."""
    in_test_run: Exit
    """And in a suite's own command, where what the user chose or knew is no error."""
    action: str = ""
    drain: bool = False
    is_kept: bool = False
    """It may rest on a command's options, so a later merge inherits it."""


RULES = (
    Rule("card-health", faults.card_health, BAD, BAD, drain=True),
    Rule("installation", faults.installation, BAD, BAD, "mend the installation"),
    Rule("case-failed", faults.case_failed, BAD, BAD),
    Rule("known-on-some-cards", faults.known_on_some_cards, BAD, BAD),
    Rule("odd-answer", faults.odd_answer, BAD, BAD, drain=True),
    Rule("slow", faults.slow, BAD, BAD, "drain the node; check cooling and power", True, True),
    Rule("regression", faults.regression, BAD, BAD, is_kept=True),
    Rule("incomplete", gaps.incomplete, UNPROVEN, UNPROVEN, AGAIN),
    Rule("health-unknown", gaps.health_unknown, UNPROVEN, UNPROVEN),
    Rule("node-missing", gaps.node_missing, UNPROVEN, UNPROVEN, AGAIN, is_kept=True),
    Rule("rank-missing", gaps.rank_missing, UNPROVEN, UNPROVEN, AGAIN),
    Rule("card-missing", gaps.card_missing, UNPROVEN, UNPROVEN, "find the lost card", is_kept=True),
    Rule("suite-missing", gaps.suite_missing, UNPROVEN, UNPROVEN, AGAIN),
    Rule("shard-missing", gaps.shard_missing, UNPROVEN, UNPROVEN, "run it, and merge again"),
    Rule("short-of-baseline", gaps.short_of_baseline, UNPROVEN, UNPROVEN, AGAIN, is_kept=True),
    Rule("stale", gaps.stale, UNPROVEN, UNPROVEN, AGAIN),
    Rule("nothing-passed", gaps.nothing_passed, UNPROVEN, UNPROVEN, AGAIN),
    Rule("case-untested", gaps.case_untested, UNPROVEN, UNPROVEN, "free the card, and run again"),
    Rule("area-untested", gaps.area_untested, UNPROVEN, EXPECTED, "see why the cases did not run"),
    Rule(
        "card-untested",
        gaps.card_untested,
        UNPROVEN,
        EXPECTED,
        "make every card visible, and run with --cards all",
    ),
    Rule("sharded", gaps.sharded, UNPROVEN, EXPECTED, "run every shard here, and merge them"),
    Rule("filtered", gaps.filtered, UNPROVEN, EXPECTED, "run all cases"),
    Rule(
        "release-regression", faults.release_regression, DEFECTIVE, BAD, "roll back", is_kept=True
    ),
    Rule("release-defect", faults.release_defect, DEFECTIVE, EXPECTED),
    Rule("simulated", gaps.simulated, UNPROVEN, EXPECTED, "run on the hardware"),
)
