"""What acl-trace records, on a toy runtime."""

import re
import shutil
from collections import Counter

import pytest


def test_calls_have_thread_time_arguments_and_result(tracer):
    traced = tracer.python("""
_, address = allocate(5 << 32)
acl.aclrtFree(address)
acl.aclrtMalloc(None, c_size_t(1), 0)
acl.aclrtSynchronizeDeviceWithTimeout(-1)
print(hex(address.value), os.getpid())
""")
    address, process = traced.output.split()
    (good, bad), (free,) = traced.calls("aclrtMalloc"), traced.calls("aclrtFree")
    assert good["args"] == {"devPtr": address, "size": 5 << 32, "policy": 0, "result": 0}
    assert free["args"] == {"devPtr": address, "result": 0}
    assert bad["args"]["result"] == 107000
    assert traced.calls("aclrtSynchronizeDeviceWithTimeout")[0]["args"]["timeout"] == -1
    assert good["pid"] == good["tid"] == int(process)
    assert good["ts"] < good["ts"] + good["dur"] <= free["ts"]
    assert traced.counter("card 0") == [5 << 32, 0]
    assert not list(tracer.scratch.iterdir())


def test_summary_has_peaks_and_what_was_never_freed(tracer):
    traced = tracer.python("""
acl.aclrtFree(allocate(7 << 20)[1])
print(hex(allocate(3 << 20)[1].value))
acl.aclrtFreeHost(allocate(1024, "aclrtMallocHost")[1])
acl.aclrtSetDevice(1)
acl.aclrtFree(allocate(2 << 20, "aclrtMallocAlign32")[1])
""")
    assert re.search(r"card 0 +7.0 MiB +3.0 MiB +1\n", traced.summary)
    assert re.search(r"pinned +1.0 KiB +0 B +0\n", traced.summary)
    assert re.search(r"aclrtFree +2 +0 ", traced.summary)
    assert f"3.0 MiB at {traced.output.strip()} from aclrtMalloc" in traced.summary
    # The runtime's own call of aclrtMalloc is shown, and its bytes count once.
    assert len(traced.calls("aclrtMalloc")) == 3
    assert traced.counter("card 1") == [2 << 20, 0]


def test_physical_memory_counts_where_its_properties_say(tracer):
    traced = tracer.python("""
handle = c_void_p()
for size, card, location in (100, 3, 1), (200, 0, 0):
    acl.aclrtMallocPhysical(byref(handle), size, (ctypes.c_int * 8)(0, 0, 0, card, location), 0)
acl.aclrtFreePhysical(handle)
""")
    assert traced.counter("card 3") == [100]
    assert traced.counter("pinned") == [200], "a free that fails frees nothing"


def test_allocations_that_bypass_it_are_reported(tracer):
    traced = tracer.python("""
address = c_void_p()
runtime.aclrtMallocHost(byref(address), 1)
acl.aclrtFreeHost(address)
""")
    assert "whose allocation was not seen: 1" in traced.summary


def test_threads_lose_no_call(tracer):
    traced = tracer.python("""
import threading
def work():
    for _ in range(2500):
        acl.aclrtFree(allocate(10)[1])
threads = [threading.Thread(target=work) for _ in range(8)]
[each.start() for each in threads]
[each.join() for each in threads]
""")
    assert list(Counter(event["tid"] for event in traced.calls("aclrtFree")).values()) == [2500] * 8
    counter = traced.counter("card 0")
    assert (len(counter), counter[-1]) == (40_000, 0)
    assert max(counter) <= 80
    assert "not seen" not in traced.summary


def test_forked_and_executed_children_are_followed(tracer):
    traced = tracer.python("""
allocate(1)
if os.fork() == 0:
    allocate(20)
    code = "import ctypes; ctypes.CDLL(None).aclrtSetDevice(0)"
    os.execv(sys.executable, [sys.executable, "-c", code])
os.wait()
allocate(300)
""")
    by_size = {event["args"]["size"]: event["pid"] for event in traced.calls("aclrtMalloc")}
    assert by_size[1] == by_size[300] != by_size[20]
    assert traced.counter("card 0") == [1, 20, 301]
    (after_exec,) = traced.calls("aclrtSetDevice")
    assert (after_exec["pid"], after_exec["args"]["result"]) == (by_size[20], 0)


def test_a_killed_program_keeps_its_calls_and_the_one_it_died_in(tracer):
    traced = tracer.python("[allocate(1) for _ in range(5000)]; acl.aclrtSynchronizeDevice()")
    assert traced.status == 137
    assert len(traced.calls("aclrtMalloc")) == 5000
    assert traced.results("aclrtSynchronizeDevice") == [None]
    assert "never returned: aclrtSynchronizeDevice" in traced.summary


def test_a_full_log_costs_records_and_not_the_program(tracer):
    traced = tracer.python("""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
print(sum(allocate(1)[0] for _ in range(3000)))
""")
    assert (traced.status, traced.output) == (0, "0\n")
    missing = 3000 - len(traced.calls("aclrtMalloc"))
    assert f"{missing} later calls are missing" in traced.summary


def test_it_finds_a_local_runtime_of_another_name(tracer, runtime, tmp_path):
    renamed = shutil.copy(runtime, tmp_path / "libacl_rt.so")
    code = "print(allocate(1)[0], acl.aclrtDestroyEvent(None))"
    traced = tracer.python(code, RUNTIME=str(renamed), LD_LIBRARY_PATH="")
    assert traced.output == "0 207000\n"
    assert "no library here defines aclrtDestroyEvent" in traced.summary


def test_it_adds_no_function_that_the_runtime_lacks(tracer):
    assert tracer.python("print(hasattr(acl, 'aclrtValueWait'))").output == "False\n"


def test_a_tracer_inside_a_tracer_leaves_each_its_calls(tracer, tmp_path):
    inner = tracer.command("--out", tmp_path / "inner.json", "--fail", "aclrtMalloc:2")
    traced = tracer.run("--", *inner, *tracer.program("[allocate(1) for _ in range(3)]"))
    assert traced.results("aclrtMalloc") == [0, 0]
    traced.out = tmp_path / "inner.json"
    assert traced.results("aclrtMalloc") == [0, 207001, 0]


def test_fail_takes_the_chosen_calls(tracer):
    failures = ["aclrtMalloc:2", "aclrtMalloc:4+", "aclrtSetDevice:1", "aclrtFree:1"]
    code = "print(*(allocate(1)[0] for _ in range(5)), acl.aclrtSetDevice(0))"
    traced = tracer.python(code, *(f"--fail={each}" for each in failures))
    assert traced.output == "0 207001 0 207001 207001 507000\n"
    assert traced.calls("aclrtMalloc")[1]["args"]["refused_by"] == "--fail"
    assert re.findall(r"(\S+) was never reached", traced.summary) == ["aclrtFree:1"]


def test_limit_caps_each_card_and_what_it_reports(tracer):
    code = """
free, total = c_size_t(), c_size_t()
_, held = allocate(1000)
acl.aclrtGetMemInfo(1, byref(free), byref(total))
print(free.value, total.value, allocate(25)[0], allocate(2**64 - 1)[0], allocate(24)[0])
acl.aclrtFree(held)
print(allocate(1000)[0], allocate(5000, "aclrtMallocHost")[0])
acl.aclrtSetDevice(1)
print(allocate(1024)[0])
"""
    traced = tracer.python(code, "--limit", "1K")
    assert traced.output == "24 1024 207001 207001 0\n0 0\n0\n"
    assert "refused by --limit: 2" in traced.summary


@pytest.mark.parametrize("options", [[], ["--fail", "aclrtFree:1"]])
def test_a_command_with_no_calls_gets_an_empty_trace(tracer, options):
    traced = tracer.run(*options, "--", "true")
    assert traced.events == []
    assert "no ACL call was recorded" in traced.summary
