"""Judging a hook by what a tracer before it and a tracer after it saw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from acl_hook_tests.interposition.records import Call


def forwarding_faults(
    before: Sequence[Call], after: Sequence[Call], hooked: Collection[str]
) -> list[str]:
    """A hook may refuse a call, answer a query, or serve a call by other ACL calls."""
    faults: Counter[str] = Counter()
    for call in before:
        if call.name in hooked and call.result == 0 and not call.symbol.is_query:
            inside = [each for each in after if _is_inside(each, call) and not each.symbol.is_query]
            if fault := _fault(call, inside):
                faults[f"{call.name} {fault}"] += 1
    return [f"{fault} ({count} of its calls)" for fault, count in faults.items()]


def _is_inside(inner: Call, outer: Call) -> bool:
    return inner.thread == outer.thread and outer.start <= inner.start <= outer.end


def _fault(call: Call, inside: Sequence[Call]) -> str:
    if not inside:
        return "never reaches the next hook: forward it with dlsym(RTLD_NEXT, ...)"
    succeeded = [each for each in inside if each.result == 0]
    if not succeeded:
        return "reports success although the next hook failed it"
    if sum(each.name == call.name and _inputs(each) == _inputs(call) for each in succeeded) > 1:
        return "reaches the next hook more than once"
    if call.change > 0 and 0 < sum(each.change for each in succeeded) < call.change:
        return "allocates less than it was asked for"
    return ""


def _inputs(call: Call) -> list[int]:
    pairs = zip(call.symbol.parameters, call.values, strict=True)
    return [value for parameter, value in pairs if not parameter.is_output]
