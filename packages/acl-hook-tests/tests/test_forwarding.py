"""What a hook between two tracers may do with a call."""

import pytest

from acl_hook_tests.harness.forwarding import forwarding_faults
from acl_hook_tests.interposition.records import COUNTED, Call
from acl_hook_tests.interposition.symbols import SYMBOLS


def call(name, size=0, result=0, thread=1):
    symbol = SYMBOLS[name]
    values = (0, size, 0, 0, 0)[: len(symbol.parameters)]
    return Call(symbol, thread, 0, 1, result, values, COUNTED if size else 0, 0, size, 0, 0)


ASKED = call("aclrtMalloc", 100)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ASKED, [call("aclrtMalloc", 128)]),
        (ASKED, [call("aclrtMalloc", 100, result=207001), ASKED]),
        (ASKED, [call("aclrtMallocPhysical", 64), call("aclrtMallocPhysical", 64)]),
        (call("aclrtMalloc", result=207001), []),
        (call("aclrtGetMemInfo"), []),
    ],
    ids=["padded", "retried", "replaced", "refused", "answered"],
)
def test_allowed(before, after):
    assert forwarding_faults([before], after, SYMBOLS) == []


@pytest.mark.parametrize(
    ("after", "fault"),
    [
        ([call("aclrtGetMemInfo"), call("aclrtMalloc", 100, thread=2)], "never reaches"),
        ([ASKED, ASKED], "more than once"),
        ([call("aclrtMalloc", 99)], "allocates less"),
        ([call("aclrtMalloc", result=207001)], "reports success"),
    ],
)
def test_rejected(after, fault):
    (found,) = forwarding_faults([ASKED], after, SYMBOLS)
    assert fault in found
