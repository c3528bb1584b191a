"""A simulated node is one release of CANN to all who ask."""

import pytest

REPORT = """if True:
    import ctypes, glob, os
    runtime, version = ctypes.CDLL("libascendcl.so"), ctypes.create_string_buffer(128)
    runtime.aclsysGetVersionStr(b"runtime", version)
    (file,) = glob.glob(os.environ["ASCEND_HOME_PATH"] + "/*-linux/ascend_toolkit_install.info")
    installed = dict(line.split("=") for line in open(file).read().split())["version"]
    print(version.value.decode(), installed, hasattr(runtime, "aclmdlRIGetId"))
"""
CODES = """if True:
    from ctypes import CDLL, byref, c_size_t, c_void_p, create_string_buffer
    runtime, pageable = CDLL("libascendcl.so"), create_string_buffer(8)
    stream, block = c_void_p(), c_void_p()
    runtime.aclrtSetDevice(0)
    runtime.aclrtCreateStream(byref(stream))
    runtime.aclrtMalloc(byref(block), c_size_t(8), 0)
    runtime.aclmdlRICaptureBegin(stream, 0)

    def upload(size, stream):
        return runtime.aclrtMemcpyAsync(block, c_size_t(8), pageable, c_size_t(size), 1, stream)

    no_output = runtime.aclmdlRICaptureEnd(stream, None)
    print(upload(0, stream), upload(8, stream), upload(8, None), no_output)
"""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "9.1.0 9.1.0 True"),
        (["--cann", "9.0.1"], "9.0.1 9.0.1 False"),
        (["--cann", "8.5"], "8.5.0 8.5.0 False"),
    ],
)
def test_the_library_and_the_install_file_agree(simulator, options, expected):
    done = simulator.python(REPORT, *options)
    assert done.stdout.strip() == expected, done.stderr


@pytest.mark.parametrize(
    ("version", "expected"),
    [("9.0", "107000 107027 107030 100000"), ("9.1", "0 107000 107041 107000")],
)
def test_error_codes_follow_the_release(simulator, version, expected):
    done = simulator.python(CODES, "--cann", version)
    assert done.stdout.strip() == expected, done.stderr


@pytest.mark.parametrize("version", ["8.3.RC1", "9.2.0", "9", "latest"])
def test_a_release_that_is_not_modelled_is_refused(simulator, version):
    done = simulator.python("", "--cann", version)
    assert done.returncode == 2
    assert "--cann" in done.stderr
    assert "8.5, 9.0, 9.1" in done.stderr
