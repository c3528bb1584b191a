"""Joins the cards that the arguments name, and prints HCCL's first refusal."""

import ctypes
import subprocess
import sys

runtime = ctypes.CDLL("libascendcl.so")
runtime.aclGetRecentErrMsg.restype = ctypes.c_char_p


def check(status):
    if status:
        print(status, runtime.aclGetRecentErrMsg().decode())
        sys.exit()


def join(cards):
    handles = (ctypes.c_void_p * len(cards))()
    check(runtime.HcclCommInitAll(len(cards), (ctypes.c_int32 * len(cards))(*cards), handles))
    return [ctypes.c_void_p(handle) for handle in handles]


def group(*cards):
    join(cards)


def send(source, target):
    stream, block = ctypes.c_void_p(), ctypes.c_void_p()
    runtime.aclrtSetDevice(source)
    runtime.aclrtCreateStream(ctypes.byref(stream))
    runtime.aclrtMalloc(ctypes.byref(block), ctypes.c_size_t(8), 0)
    world = join(range(16))[source]
    check(runtime.HcclSend(block, ctypes.c_uint64(1), 0, target, world, stream))


def beside_a_job(*cards):
    join([0, 1])
    join([0, 1])  # the same process may
    sys.exit(subprocess.call([sys.executable, __file__, "group", *map(str, cards)]))


def after_a_job(*cards):
    for communicator in join([0, 1]):
        runtime.HcclCommDestroy(communicator)
    sys.exit(subprocess.call([sys.executable, __file__, "group", *map(str, cards)]))


globals()[sys.argv[1]](*map(int, sys.argv[2:]))
print("joined")
