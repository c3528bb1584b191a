"""`acl-sim ops`: which operators are modelled, and what each takes on each chip."""

from __future__ import annotations

import argparse
import difflib
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping

from acl_sim.errors import SimulatorError
from acl_sim.operators import OPERATORS
from acl_sim.operators.row.facts import FAMILIES, Facts, Limits, all_facts, facts_of
from acl_sim.operators.row.model import Operator
from acl_sim.operators.row.relations import in_words
from acl_sim.operators.row.user import users_operators
from acl_sim.settings import SETTINGS
from acl_sim.toolkit.installed import find_stack
from acl_sim.toolkit.libraries import operators_called_by


def show_operators(arguments: argparse.Namespace) -> None:
    operators = OPERATORS | _users_operators(arguments.operators)
    if arguments.missing:
        lines = _missing(operators)
    elif arguments.name:
        lines = _described(arguments.name, operators)
    else:
        lines = (_prototype(name, facts_of(row)) for name, row in sorted(operators.items()))
    for line in lines:
        print(line)


def _users_operators(given: str | None) -> dict[str, Operator]:
    setting = SETTINGS["operators"]
    files = given or os.environ.get(setting.variable, "")
    if "torch" not in sys.modules:
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # their rows may import it
    try:
        return users_operators(files and setting.parse(files))
    except ValueError as error:
        raise SimulatorError(f"{setting.flag}: {error}") from None


def _missing(operators: Mapping[str, Operator]) -> Iterator[str]:
    stack = find_stack()
    if not stack:
        raise SimulatorError("--missing needs torch and torch_npu in this environment")
    for name in sorted(operators_called_by(stack) - operators.keys()):
        facts = all_facts().get(name, Facts())
        notes = [", ".join(facts.torch_npu_names)] if facts.torch_npu_names else []
        if facts.has_fallback:
            notes.append("(torch_npu looks for another way)")
        yield " ".join([name, *notes])


def _described(wanted: str, operators: Mapping[str, Operator]) -> Iterator[str]:
    """`wanted` is such as aclnnRmsNorm, RmsNorm, npu_rms_norm or torch_npu.npu_rms_norm."""
    by_name: dict[str, list[str]] = defaultdict(list)
    for name in sorted({*operators, *all_facts()}):
        short = name.removeprefix("aclnn")
        aliases = [name, short, *all_facts().get(name, Facts()).torch_npu_names]
        for key in dict.fromkeys(map(_key, aliases)):
            by_name[key].append(name)
    found = by_name.get(_key(wanted))
    if not found:
        close = [by_name[key][0] for key in difflib.get_close_matches(_key(wanted), by_name)]
        advice = (
            f"did you mean {', '.join(dict.fromkeys(close))}?"
            if close
            else "`acl-sim ops` lists them"
        )
        raise SimulatorError(f"no operator is named {wanted!r}; {advice}")
    for name in sorted(found, key=lambda each: each not in operators):
        yield from _description(name, operators.get(name))


def _key(name: str) -> str:
    return name.removesuffix("GetWorkspaceSize").rpartition(".")[2].replace("_", "").lower()


def _prototype(name: str, facts: Facts) -> str:
    return f"{name}({', '.join(facts.parameters)})"


def _description(name: str, row: Operator | None) -> Iterator[str]:
    facts = facts_of(row) if row else all_facts()[name]
    yield _prototype(name, facts) + ("" if row else ": not modelled")
    if facts.torch_npu_names:
        yield f"  called by {', '.join(facts.torch_npu_names)}"
    for place, parameter in enumerate(facts.parameters):
        families = defaultdict(list)
        for family in FAMILIES:
            if limits := facts.limits.get((parameter, family)):
                families[_in_words(limits)].append(family)
        lines = [f"{', '.join(chips)}: {text}" for text, chips in families.items()]
        if row:
            lines += _declared(row, row.parameters[place].name)
        if lines:
            yield f"  {parameter}"
            yield from (f"    {line}" for line in lines)
    for relation, chips in facts.relations.items():
        where = "" if len(chips) == len(FAMILIES) else f" ({', '.join(chips)})"
        yield f"  rule: {in_words(relation)}{where}"
    for rule in row.rules if row else ():
        summary = (rule.__doc__ or rule.__name__.replace("_", " ")).strip().splitlines()[0]
        yield f"  rule: {summary}"


def _in_words(limits: Limits) -> str:
    parts = [", ".join(limits.dtypes) or "any type"]
    if limits.max_rank:
        parts.append(f"at most {limits.max_rank} dimensions")
    if limits.max_strided_rank:
        parts.append(f"at most {limits.max_strided_rank} dimensions if strided")
    if limits.refuses_private_formats:
        parts.append("no private format")
    return "; ".join(parts)


def _declared(row: Operator, name: str) -> Iterator[str]:
    for label, declared in [
        ("types", row.dtypes),
        ("ranks", row.ranks),
        ("formats", row.formats),
        ("values", row.allowed),
        ("modelled only as", row.only),
    ]:
        if name in declared:
            values = ("absent" if each is None else str(each) for each in declared[name])
            yield f"{label}: {', '.join(values)}"
    if name in row.ignored:
        yield f"ignored: {row.ignored[name]}"
