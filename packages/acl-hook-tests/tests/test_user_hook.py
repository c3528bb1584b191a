"""`--hook`: bad files, odd paths and the table of exports."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from acl_hook_tests.harness.hooks import CallLog
from acl_hook_tests.harness.user_hook import hooked_names, mangled_names
from acl_hook_tests.interposition.preload import preloadable
from acl_hook_tests.interposition.toolchain import compile_library
from acl_hook_tests.suite import main

HOOKS = (Path(__file__).with_name("native") / "hooks.c").read_text()
EXPORT = '#include "interposer.h"\nEXPORT '
RISCV = (243).to_bytes(2, "little")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: b"", "no ELF file"),
        (lambda good: b"int main(void) { return 0; }\n", "no ELF file"),
        (lambda good: good[:18] + RISCV + good[20:], "built for 64-bit riscv"),
        (lambda good: good[:4] + b"\1" + good[5:], "built for 32-bit"),
        (lambda good: good[:16] + b"\1\0" + good[18:], "link it with -shared"),
        (lambda good: good[:2000], "damaged"),
        (lambda good: Path("/bin/sh").read_bytes(), "-shared"),
    ],
)
def test_a_file_that_is_no_library_is_refused(runtime, tmp_path, monkeypatch, capfd, spoil, cause):
    path = tmp_path / "libmine.so"
    path.write_bytes(spoil(runtime.read_bytes()))
    monkeypatch.setattr(sys, "argv", ["suite", "--hook", str(path), "--out", str(tmp_path / "out")])
    assert main() == 2
    assert cause in capfd.readouterr().err


def test_no_compiler_is_not_a_failure_of_the_stack(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("CC", "no-such-cc")
    monkeypatch.setattr(sys, "argv", ["suite", "--out", str(tmp_path)])
    assert main() == 3
    assert "apt install gcc" in capfd.readouterr().err


def test_names_are_told_apart(tmp_path):
    names = ["aclrtFree", "rtMalloc", "aclnnAdd", "acl_get_file", "_Z11aclrtMallocPPvmi", "other"]
    source = "".join(f"{EXPORT}void {name}(void) {{}}\n" for name in names)
    library = compile_library(tmp_path / "lib.so", source)
    assert hooked_names(library) == {"aclrtFree", "rtMalloc", "aclnnAdd"}
    assert mangled_names(library) == {"aclrtMalloc"}


@pytest.mark.parametrize("name", ["my hooks/libmine.so", "a:b/lib mine:2.so", "$LIB/libmine.so"])
def test_odd_paths_load_with_their_neighbours(tmp_path, name):
    library = tmp_path / name
    library.parent.mkdir()
    compile_library(library.with_name("libhelper.so"), "")
    flags = [f"-L{library.parent}", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lhelper"]
    compile_library(library, HOOKS, *flags)
    environment = {"LD_PRELOAD": str(preloadable(library, tmp_path))}
    maps = subprocess.check_output(["/bin/cat", "/proc/self/maps"], env=environment, text=True)
    assert str(library) in maps


def test_call_log_forwards_a_long_unknown_signature(tmp_path):
    words = [f"a{place}" for place in range(30)]
    weighted = " + ".join(f"{place} * {word}" for place, word in enumerate(words))
    parameters = ", ".join(f"int {word}" for word in words)
    source = f"{EXPORT}int aclnnLong(double x, {parameters}) {{ return x * 2 + {weighted}; }}"
    hook = compile_library(tmp_path / "hook.so", source)
    call_log = CallLog(tmp_path, ["aclnnLong", "aclnnUnused"])
    code = "from ctypes import *; print(CDLL(None).aclnnLong(c_double(1.5), *range(30)))"
    environment = {**os.environ, **call_log.variables, "LD_PRELOAD": f"{call_log.library}:{hook}"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert int(output) == 3 + sum(place * place for place in range(30))
    assert call_log.called == {"aclnnLong"}


def test_exports_that_are_never_called_are_named(tmp_path):
    hook = compile_library(tmp_path / "my hook:1.so", HOOKS)
    command = [sys.executable, "-m", "acl_hook_tests", "--device", "sim", "--level", "quick"]
    subprocess.run([*command, "--hook", hook, "-k", "stack_calls", "--out", tmp_path], check=True)
    (case,) = json.loads((tmp_path / "results.json").read_text())["cases"]
    use = case["facts"]["use"]
    assert use["aclrtMallocAlign32"] == "called: plain"
    assert use["aclrtMemcpy"] == "called: plain, expandable"
    assert use["aclrtMallocAlign23"] == "never called, and not in libascendcl.so"
