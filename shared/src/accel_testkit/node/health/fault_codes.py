"""What a card's fault codes call for, in the classes of MindCluster's faultCode.json."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from accel_testkit.errors import UsageError
from accel_testkit.files import read_text

CODES_VARIABLE = "ACCEL_FAULT_CODES"
MAX_BYTES = 2**20
HARMLESS = "NotHandleFaultCodes"
# From the mildest class to the gravest.
ACTIONS = {
    HARMLESS: "",
    "SubHealthFaultCodes": "drain the node",
    "RestartRequestCodes": "reset the card",
    "RestartBusinessCodes": "reset the card",
    "FreeRestartNPUCodes": "reset the card",
    "RestartNPUCodes": "reset the card",
    "PreSeparateNPUCodes": "replace the card",
    "SeparateNPUCodes": "replace the card",
}
BUILT_IN = {
    0x80E18401: HARMLESS,  # 16 or more isolated rows
    0x81078603: HARMLESS,  # a port is down, which the reading of ports judges
    0x80E20207: "SubHealthFaultCodes",  # the chip is hot
    0x80818C06: "SubHealthFaultCodes",  # a low risk of wrong arithmetic
    0x81078605: "SubHealthFaultCodes",  # the RoCE port has lost lanes
    0x80E01801: "RestartBusinessCodes",  # a multi-bit error in HBM
    0x80E18402: "SeparateNPUCodes",  # 64 isolated rows
    0x80E0020B: "SeparateNPUCodes",  # HBM is fatally hot
    0x80818C05: "SeparateNPUCodes",  # a high risk of wrong arithmetic
}

FaultCodes = Mapping[int, str]
"""The class of each code."""


def read_fault_codes(path: Path | None = None) -> FaultCodes:
    """The built-in codes, overridden by the file, or else by the one that the variable names."""
    if path is None and os.environ.get(CODES_VARIABLE):
        path = Path(os.environ[CODES_VARIABLE])
    if path is None:
        return BUILT_IN
    try:
        classes = json.loads(read_text(path, "fault codes", MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not JSON: {error}") from None
    if not isinstance(classes, dict) or not classes:
        raise UsageError(f"{path}: expected lists of codes by class, such as SeparateNPUCodes")
    if unknown := [name for name in classes if name not in ACTIONS]:
        raise UsageError(f"{path}: {unknown[0]!r} is not one of {', '.join(ACTIONS)}")
    codes = dict(BUILT_IN)
    for name in ACTIONS:  # a code that stands in two classes gets the graver
        listed = classes.get(name) or []
        if not isinstance(listed, list):
            raise UsageError(f"{path}: {name} is not a list")
        for code in listed:
            if not isinstance(code, str) or not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", code):
                raise UsageError(f'{path}: {code!r} in {name} is not a code such as "80E01801"')
            codes[int(code, 16)] = name
    return codes
