"""What the runtime refuses as a card does, and that it never hangs a correct program."""

import signal
import subprocess
import sys

import pytest

from acl_sim.chips import find_chip


@pytest.fixture(scope="module")
def errors(simulator):
    return simulator.outcome("runtime_rules.py", "--no-check", TASK_QUEUE_ENABLE="0")


def test_an_update_must_keep_the_number_of_kernels(errors):
    assert errors["float32 update"] == ""
    assert "the update launches 2 kernels, but the task group holds 1" in errors["bfloat16 update"]


def test_a_composite_call_takes_a_workspace(errors):
    assert errors["workspace"] >= 2 * 2**20


@pytest.mark.parametrize("moment", ["bad index", "afterwards"])
def test_a_failed_kernel_stops_the_card_and_names_its_cause(errors, moment):
    assert "aclnnGather failed on the card" in errors[moment]
    assert "index 9 is out of bounds" in errors[moment]


@pytest.mark.parametrize(
    ("chip", "driver", "absent"),
    [
        ("910B", "25.5.1", []),
        ("910_93", "25.5.0", ["software_queues"]),
        ("950", "24.1.rc3", ["task_updates", "software_queues"]),
        (
            "310P",
            "26.0.RC1",
            ["software_queues", "value_waits", "ipc_events", "bfloat16", "inf_nan"],
        ),
    ],
)
def test_features_follow_the_chip_and_the_driver(chip, driver, absent):
    assert find_chip(chip).absent_features(driver) == absent


def test_python_kernels_in_a_full_queue_and_a_backward_pass_over_two_cards(simulator):
    done = simulator.python(
        """if True:
        import ctypes, torch, torch_npu
        from acl_sim import host_kernels

        def increment(addresses):
            ctypes.c_float.from_address(addresses[0]).value += 1

        x = torch.zeros(1).npu()
        view = host_kernels.View(x.data_ptr(), 4, [1], [1], host_kernels.Mode.WRITE)
        for _ in range(400):
            # Asking for the raw stream holds the GIL until torch_npu's queue is empty.
            stream = torch.npu.current_stream().npu_stream
            host_kernels.launch("increment", [view], increment, stream)
            for _ in range(15):
                x += 1
        first, second = (torch.nn.Linear(8, 8).to(f"npu:{card}") for card in range(2))
        for _ in range(200):
            second(first(torch.ones(4, 8, device="npu:0")).to("npu:1")).sum().backward()
        print(x.item(), second.bias.grad.sum().item())
        """,
        *["--cards", "2"],
        TASK_QUEUE_ENABLE="1",
    )
    assert done.stdout.split()[-2:] == ["6400.0", "6400.0"], done.stderr


def test_ctrl_c_ends_a_blocked_wait():
    program = """if True:
        import ctypes, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        runtime, event = ctypes.CDLL("libascendcl.so"), ctypes.c_void_p()
        runtime.aclrtSetDevice(0)
        runtime.aclrtCreateEventWithFlag(ctypes.byref(event), 32)
        runtime.aclrtStreamWaitEvent(None, event)
        print("waiting", flush=True)
        runtime.aclrtSynchronizeDevice()
    """
    command = [sys.executable, "-m", "acl_sim", "run", "--", sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
