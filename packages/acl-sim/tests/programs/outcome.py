"""How the programs that test the operator table report to the tests that start them."""

import ctypes
import json


def print_outcome(problems):
    used = ctypes.CDLL("libopapi.so").aclsimUsedOperators
    used.restype = ctypes.c_char_p
    print("\n" + json.dumps({"problems": problems, "used": used().decode().split()}))
