"""A CANN that stays out of the global scope is no fault of the node."""

import os
import subprocess
import sys

import pytest

from acl_hook_tests.harness.hooks import PlainHook
from acl_hook_tests.suite import optional_areas


def free_nothing(hook, runtime, scope):
    program = f"from ctypes import *; CDLL({str(runtime)!r}, {scope}); CDLL(None).aclrtFree(None)"
    environment = {**os.environ, **hook.variables, "LD_PRELOAD": str(hook.library)}
    subprocess.run([sys.executable, "-S", "-c", program], env=environment, check=True)


def test_the_usual_hook_is_then_unsupported(tmp_path, runtime):
    hook = PlainHook(tmp_path)
    free_nothing(hook, runtime, "RTLD_GLOBAL")
    assert [note.name for note in hook.notes] == ["aclrtFree"]
    free_nothing(hook, runtime, "RTLD_LOCAL")
    with pytest.raises(pytest.skip.Exception, match="finds no CANN"):
        hook.require_global_scope()
    assert "preload" in optional_areas({"device": "npu", "versions": {"torch_npu": "2.13.0"}})
