"""Reading a results file, which may be cut short, foreign, newer or edited."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from accel_testkit.errors import UsageError
from accel_testkit.files import read_limited
from accel_testkit.results import FORMAT, Report, area_of

MAX_BYTES = 2**30
_UNCLOSED_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*\\?\s*\Z')


def load_report(path: Path) -> Report:
    # Most runs read no results, and need not wait for cattrs to be imported.
    from accel_testkit.reports.schema import structure_report

    document = _parse(read_limited(path, "results", MAX_BYTES), path)
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise UsageError(f'{path} is not a results file of these suites: it has no "format" number')
    if document["format"] != FORMAT:
        newer = "a newer " if document["format"] > FORMAT else ""
        raise UsageError(
            f"{path} is in {newer}format {document['format']}, and this accel-testkit reads "
            f"format {FORMAT}{': upgrade it' if newer else ''}"
        )
    try:
        report = structure_report(document)
        _fill_in(report)
    except ValueError as error:
        raise UsageError(f"{path} is not a valid results file: {error}") from None
    return report


def _parse(data: bytes, path: Path) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        text = error.doc.strip()
        if not text:
            cause = "is empty"
        elif not text.startswith("{"):
            cause = f"is not a results file: it is not JSON, and begins {text[:20]!r}"
        elif _breaks_off(error):
            cause = f"is truncated: it breaks off after {len(data)} bytes; copy or make it again"
        else:
            cause = f"is damaged at line {error.lineno}, column {error.colno}: {error.msg}"
    except UnicodeDecodeError as error:
        cause = f"is not a results file: byte {error.start} is not UTF-8 text"
        if error.end == len(error.object):
            cause = "is truncated: it breaks off inside a character"
    except (RecursionError, ValueError):
        cause = "is not a results file: its nesting or its numbers are beyond all bounds"
    raise UsageError(f"{path} {cause}")


def _breaks_off(error: json.JSONDecodeError) -> bool:
    text = error.doc.rstrip()
    try:
        json.loads(text[: error.pos])
    except ValueError:
        at_end = error.pos >= len(text) or bool(_UNCLOSED_STRING.match(text, error.pos))
        return at_end or not text.endswith("}")
    return False  # a whole document, with more after it


def _fill_in(report: Report) -> None:
    """Format 1 requires few keys, and the others follow from them."""
    runs = report.each_run()
    for run in runs:
        run.hardware = run.hardware or (run.device if run.qualified else "")
    for index, case in enumerate(report.cases):
        if case.run >= len(runs):
            raise ValueError(f"cases[{index}].run names a run that the file lacks")
        case.suite, case.node = runs[case.run].suite, runs[case.run].node
        case.area = case.area or area_of(case.id)
