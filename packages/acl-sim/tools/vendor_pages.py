"""Reads the vendor's operator pages, `docs/aclnn*.md`, which are in Chinese."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from acl_sim.operators.row.facts import DTYPES, FAMILIES

SPELLINGS = {name.upper(): name for name in DTYPES} | {
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "BF16": "bfloat16",
    "FP16": "float16",
    "FP32": "float32",
}
CHIP_MARKS = {"910b": "910B", "A3": "910_93", "950": "950", "310p": "310P", "910": "910A"}
PROTOTYPE = re.compile(r"aclnnStatus\s+(aclnn\w+)GetWorkspaceSize\s*\(([^)]*)\)")
RETURN_VALUES, DATA_TYPE, DIMENSIONS = "返回值", "数据类型", "维度"
UNSUPPORTED, ALSO_SUPPORTED, SUPPORTED = "不支持", "额外支持", "支持"
# "When", "if", "for": a sentence with a condition takes no type away.
CONDITION = re.compile("当|时|如果|若|场景|选项|模式")
CLAUSE_END = re.compile("[\n。\uff1b\uff0c]")
# What is left of a plain statement of ranks, such as "1-8" or "at most 8", without its numbers.
RANK_WORDS = re.compile("[-~、/≤或和维度。,\\s\\d]|不超过|不大于|不高于|小于等于|不?支持|以上|最大")


@dataclass
class Documented:
    dtypes: dict[str, set[str]] = field(default_factory=dict)
    """By family."""
    max_rank: int = 0
    has_private_format: bool = False


@dataclass
class Page:
    folder: Path
    parameters: list[str]
    tensors: dict[str, Documented]


def read_pages(repository: Path) -> Iterator[tuple[str, Page]]:
    for path in sorted(repository.glob("**/docs/aclnn*.md")):
        if "experimental" in path.parts:
            continue
        text = path.read_text(errors="replace")
        for name, prototype in dict(reversed(PROTOTYPE.findall(text))).items():
            declarations = re.sub(r"//.*", "", prototype).split(",")[:-2]
            names = [words(each)[-1] for each in declarations]
            tensors = [n for n, d in zip(names, declarations, strict=True) if "aclTensor" in d]
            heading = rf"^#+\s*{name}GetWorkspaceSize.*?(?=\*\*{RETURN_VALUES}|^## |\Z)"
            section = re.search(heading, text, re.DOTALL | re.MULTILINE)
            documented = _read_section(section[0] if section else "", names, tensors)
            yield name, Page(path.parent.parent, names, documented)


def words(text: str) -> list[str]:
    return re.findall(r"[A-Za-z_]\w*", text, re.ASCII)


def _dtypes_in(text: str) -> set[str]:
    return {SPELLINGS[word] for word in words(text) if word in SPELLINGS}


def _read_section(section: str, names: list[str], tensors: list[str]) -> dict[str, Documented]:
    rows = _rows(section)
    documented = {name: Documented() for name in tensors}
    for name, each in documented.items():
        dtypes = _dtypes_in(_cell(rows, name, DATA_TYPE))
        each.dtypes = {family: set(dtypes) for family in FAMILIES}
        ranks = _cell(rows, name, DIMENSIONS)
        if not RANK_WORDS.sub("", ranks):
            each.max_rank = max(map(int, re.findall(r"\d+", ranks)), default=0)
        each.has_private_format = bool(
            re.search("NZ|FRACTAL|C1HWC0", "".join(rows.get(name, {}).values()))
        )
    notes = section.partition("</table>")[2] or section
    for marks, text in re.findall(r'<!-- npu="([^"]*)" id\d+ -->(.*?)<!-- end', notes, re.DOTALL):
        families = [CHIP_MARKS[each] for each in marks.split(",") if each in CHIP_MARKS]
        for clause in CLAUSE_END.split(re.sub(r"<term>.*?</term>", "", text)):
            subjects = [word for word in words(clause) if word in names] or tensors
            for name in set(subjects) & set(tensors):
                for family in families:
                    _apply(clause, documented[name].dtypes[family])
    return documented


def _apply(clause: str, dtypes: set[str]) -> None:
    """A sentence about one chip takes types away, adds some, or lists them all."""
    named = _dtypes_in(clause)
    if not named:
        return
    if UNSUPPORTED in clause:
        if not CONDITION.search(clause):
            dtypes -= _dtypes_in(clause.partition(UNSUPPORTED)[2]) or named
    elif ALSO_SUPPORTED in clause or CONDITION.search(clause):
        dtypes |= named
    elif SUPPORTED in clause:
        dtypes.clear()
        dtypes |= named


def _rows(section: str) -> dict[str, dict[str, str]]:
    """The cells of the parameters' table, by parameter and heading."""
    table = section.partition("</table>")[0]
    headings = re.findall(r"<th\b[^>]*>(.*?)</th>", table, re.DOTALL)
    rows = {}
    for row in re.findall(r"<tr.*?</tr>", table, re.DOTALL):
        cells = [
            re.sub(r"<[^>]*>", " ", cell) for cell in re.findall(r"<td.*?</td>", row, re.DOTALL)
        ]
        if cells and len(cells) == len(headings) and words(cells[0]):
            rows[words(cells[0])[0]] = dict(zip(headings, cells, strict=True))
    # A few pages have a list in place of the table, in which each item holds everything.
    for name, item in re.findall(r"^\s*[-*] (\w+)\s*[(\uff08]aclTensor(.*)", section, re.M | re.A):
        rank = re.search(r"(?:不超过|不大于|不支持|\d-)(\d)维", item)
        rows.setdefault(name, {DATA_TYPE: item, DIMENSIONS: rank[1] if rank else ""})
    return rows


def _cell(rows: dict[str, dict[str, str]], name: str, heading: str) -> str:
    """Follows a cell that says "the same as" another parameter."""

    def own(parameter: str) -> str:
        return "".join(cell for key, cell in rows.get(parameter, {}).items() if heading in key)

    others = [word for word in words(own(name)) if word in rows and word != name]
    is_reference = len(others) == 1 and re.search("一致|相同", own(name))
    return own(others[0] if is_reference else name)
