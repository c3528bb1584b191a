"""Writes operators/row/facts.txt from checkouts of the vendor's repositories.

    python derive_facts.py FOLDER

FOLDER holds ops-math, ops-nn, ops-cv, ops-transformer and op-plugin. A tensor is refused only for
what both the operator's page and its source refuse.
"""

from __future__ import annotations

import argparse
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vendor_pages import PROTOTYPE, Documented, Page, read_pages, words
from vendor_relations import relations_of
from vendor_source import Checks, Source, dtypes_for, dtypes_in, functions_in, without_comments

from acl_sim.operators import OPERATORS
from acl_sim.operators.row.facts import DTYPES, FACTS, FAMILIES, Relation
from acl_sim.operators.row.model import Operator
from acl_sim.operators.row.relations import RESULT_CASTS, applies

LIBRARIES = ("ops-math", "ops-nn", "ops-cv", "ops-transformer")
WITHOUT_BFLOAT16 = ("310P", "910A")
# MAX_SUPPORT_DIMS_NUMS, which opbase defines. The kernels that copy a strided view share it.
MAX_RANK = 8
# Before the 950 a type that fails the check is not refused: the call computes in float32 and casts.
CAST_IF_UNLISTED = {("aclnnLinalgVectorNorm", "out")}
# Before the 950 these check no type at all.
ANY_TYPE = {("aclnnNorm", "self"), ("aclnnNorm", "out")}
REFUSES_EMPTY_AXIS = re.compile(r"GetDim\([^()]*\)\s*(?:==|<=)\s*0[^;{]*\{\s*OP_LOGE")
PROMOTED_DTYPES = list(DTYPES)[: list(DTYPES).index("int4")]


def sources_of(repository: Path) -> dict[str, Source]:
    shared = Source(sorted(repository.glob("common/inc/**/op_api/*.h")))
    shared.constants.setdefault("MAX_SUPPORT_DIMS_NUMS", MAX_RANK)
    sources = {}
    for path in sorted(repository.glob("**/op_api/**/aclnn*.cpp")):
        if not {"experimental", "tests"} & set(path.parts):
            source = Source([*sorted(path.parent.glob("*.h")), path], shared)
            for name, _ in PROTOTYPE.findall(without_comments(path)):
                if f"{name}GetWorkspaceSize" in source.functions:
                    sources[name] = source
    return sources


def tensor_lines(name: str, page: Page, source: Source | None) -> Iterator[str]:
    function = f"{name}GetWorkspaceSize"
    if source and len(source.functions[function][0][0]) != len(page.parameters) + 2:
        return
    # Without an op_api file, the function is generated from the kernel's definition.
    definitions = "".join(map(without_comments, page.folder.glob("op_host/*_def.cpp")))
    code = source.reachable_code(function) if source else definitions
    lists = (
        {name: source.lists[name] for name in words(code) if name in source.lists} if source else {}
    )
    if source and not lists:
        lists = source.own_lists
    lines = defaultdict(list)
    found = {
        parameter: source.checks_on(function, page.parameters.index(parameter))
        if source
        else Checks()
        for parameter in page.tensors
    }
    # Where no check could be followed, they lie in shared code, and surely cover the first tensor.
    is_opaque = not any(checks.lists for checks in found.values())
    for place, (parameter, documented) in enumerate(page.tensors.items()):
        checks = found[parameter]
        is_tied = re.search(rf"OP_CHECK_DTYPE_NOT_(MATCH|SAME)\([^;]*\b{parameter}\b", code)
        may_be_cast = "l0op::Cast" in code and not is_tied and not (is_opaque and place == 0)
        families = defaultdict(list)
        for family in FAMILIES:
            on_page = documented.dtypes[family]
            if (name, parameter) in CAST_IF_UNLISTED and family != "950":
                in_source = _promoting_to({"float32"})
            elif (name, parameter) in ANY_TYPE and family != "950":
                in_source = set()
            elif checks.lists:
                in_source = dtypes_for(checks.lists, family)
            elif not source:
                in_source = dtypes_in(definitions)
            elif re.search(r"\bPromoteType\(", code):
                in_source = _promoting_to(on_page | dtypes_for(lists, family))
            elif may_be_cast:
                in_source = set()
            else:
                in_source = dtypes_for(lists, family) or on_page
            limits = _dtypes(documented, in_source, family) + _shape(
                documented, checks, bool(source)
            )
            if limits:
                families[" ".join(limits)].append(family)
        for text, listed in families.items():
            lines[_chips(listed), text].append(parameter)
    for (chips, text), parameters in lines.items():
        yield f"  tensor {','.join(parameters)} {chips} {text}"


def relation_lines(row: Operator, page: Page, source: Source) -> Iterator[str]:
    function = f"{row.name}GetWorkspaceSize"
    count = len(page.parameters)
    if len(source.functions[function][0][0]) != count + 2 or len(row.parameters) != count:
        return
    families = defaultdict(list)
    for family in FAMILIES:
        for relation in relations_of(source, function, family):
            places = [int(each.removeprefix("$")) for each in relation.arguments]
            if max(places) < count and applies(relation, [row.parameters[n] for n in places]):
                names = tuple(page.parameters[place] for place in places)
                families[replace(relation, arguments=names)].append(family)
    for name, parameter in zip(page.parameters, row.parameters, strict=True):
        # The check often stands once in each branch, with that branch's type of result.
        place = page.parameters.index(name)
        if parameter.type.written and source.checks_on(function, place).casts_checked > 1:
            families[Relation(RESULT_CASTS, (name,))] = list(FAMILIES)
    if REFUSES_EMPTY_AXIS.search(source.reachable_code(function)):
        yield "  refuses-empty-axes"
    for relation, listed in families.items():
        yield f"  relation {_chips(listed)} {relation}"


def _chips(families: list[str]) -> str:
    return "all" if len(families) == len(FAMILIES) else ",".join(families)


def _promoting_to(checked: set[str]) -> set[str]:
    """Where only the common type of the inputs is checked, each may be of any lower kind."""
    has_complex = any(name.startswith("complex") for name in checked)
    has_float = has_complex or any("float" in name for name in checked)
    return checked | {
        name
        for name in PROMOTED_DTYPES
        if (has_complex or not name.startswith("complex")) and (has_float or "float" not in name)
    }


def _dtypes(documented: Documented, in_source: set[str], family: str) -> list[str]:
    on_page = documented.dtypes[family]
    if not on_page or not in_source:
        return []
    accepted = on_page | in_source
    if family in WITHOUT_BFLOAT16:
        accepted.discard("bfloat16")
    return [name for name in DTYPES if name in accepted]


def _shape(documented: Documented, checks: Checks, has_source: bool) -> list[str]:
    if checks.max_rank >= MAX_RANK or (documented.max_rank and (checks.max_rank or not has_source)):
        limits = [f"rank<={max(checks.max_rank, documented.max_rank)}"]
    elif documented.max_rank:
        limits = [f"strided-rank<={max(documented.max_rank, MAX_RANK)}"]
    else:
        limits = []
    if checks.refuses_private_formats and not documented.has_private_format:
        limits.append("no-private-format")
    return limits


def read_op_plugin(repository: Path) -> tuple[dict[str, set[str]], set[str]]:
    """The functions that call each operator, and the operators whose absence has a way round."""
    callers: dict[str, set[str]] = defaultdict(set)
    with_fallback: set[str] = set()
    for path in repository.glob("op_plugin/**/*.cpp"):
        text = without_comments(path)
        if "aclnn" not in text:
            continue
        with_fallback |= set(
            re.findall(r'(?:kernel_available|GetOpApiFuncAddr)\(\s*"(aclnn\w+)"', text)
        )
        functions = list(functions_in(text))
        direct: dict[str, set[str]] = defaultdict(set)
        for name in re.findall(r"\baclnn[A-Z]\w+", text):
            callers.setdefault(name, set())
        for function, _, body in functions:
            direct[function] |= set(re.findall(r"EXEC_\w+\(\s*(aclnn\w+)", body))
        for function, _, body in functions:
            called = set().union(direct[function], *(direct.get(each, ()) for each in words(body)))
            for name in called:
                callers[name].add(function)
            # Where the function goes on to call another operator, the symbol must stay.
            with_fallback |= {
                name
                for name in re.findall(r"DO_COMPATIBILITY\w*\(\s*(aclnn\w+)", body)
                if called == {name}
            }
    configuration = (repository / "op_plugin/config/op_plugin_functions.yaml").read_text()
    public = set(re.findall(r"- func: (\w+)", configuration))
    for entry in configuration.split("- func: ")[1:]:
        for name in re.findall(r"exec: (aclnn\w+)", entry):
            callers[name].add(words(entry)[0])
            if "acl_op:" in entry:
                with_fallback.add(name)
    names = {
        name: {each.removesuffix("_out").removesuffix("_symint") for each in functions} & public
        for name, functions in callers.items()
    }
    return names, with_fallback


def commit_of(repository: Path) -> str:
    return subprocess.check_output(
        ["git", "-C", repository, "rev-parse", "HEAD"], text=True
    ).strip()


def fact_lines(folder: Path) -> Iterator[str]:
    yield "# Written by tools/derive_facts.py from these commits. Do not edit."
    for repository in (*LIBRARIES, "op-plugin"):
        yield f"# {repository} {commit_of(folder / repository)}"
    callers, with_fallback = read_op_plugin(folder / "op-plugin")
    modelled = [name for name, row in OPERATORS.items() if not row.is_compiled]
    pages: dict[str, Page] = {}
    sources: dict[str, Source] = {}
    for repository in LIBRARIES:
        pages = dict(read_pages(folder / repository)) | pages
        sources = sources_of(folder / repository) | sources
    for name in sorted({*callers, *with_fallback, *modelled}):
        page = pages.get(name)
        if not page and not callers.get(name) and name not in with_fallback:
            continue
        yield " ".join(["operator", name, *(page.parameters if page else ())])
        if callers.get(name):
            yield " ".join(["  called-by", *sorted(callers[name])])
        if name in with_fallback:
            yield "  has-fallback"
        if page:
            yield from tensor_lines(name, page, sources.get(name))
        if page and name not in sources:
            yield "  checked-in-tiling"
        elif page and name in OPERATORS:
            yield from relation_lines(OPERATORS[name], page, sources[name])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    FACTS.write_text("".join(f"{line}\n" for line in fact_lines(parser.parse_args().folder)))
