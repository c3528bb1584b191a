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


@pytest.mark.parametrize("version", ["8.3.RC1", "9.2.0", "9", "latest"])
def test_a_release_that_is_not_modelled_is_refused(simulator, version):
    done = simulator.python("", "--cann", version)
    assert done.returncode == 2
    assert "--cann" in done.stderr
    assert "8.5, 9.0, 9.1" in done.stderr
