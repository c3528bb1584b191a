"""How the programs that test the operator table report to the tests that start them."""

import ctypes
import json
from collections import Counter

# For each row, how many results that it helped to compute were held against the CPU's.
comparisons = Counter()
refusals = set()

_used = ctypes.CDLL("libopapi.so").aclsimUsedOperators
_used.restype = ctypes.c_char_p


def rows_called():
    """Since the last time that this was asked."""
    return _used().decode().split()


def print_outcome(problems):
    outcome = {"problems": problems, "comparisons": comparisons, "refusals": sorted(refusals)}
    print("\n" + json.dumps(outcome))
