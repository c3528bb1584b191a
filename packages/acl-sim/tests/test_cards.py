"""The cards as torch_npu sees them."""

import pytest

ORDER = """if True:
    import torch
    x, streams = torch.zeros(1).npu(), [torch.npu.Stream() for _ in range(4)]
    for step in range(40):
        with torch.npu.stream(streams[step % 4]):
            x.mul_(3).add_(step).remainder_(1009)
    torch.npu.synchronize()
    print(torch.npu.get_device_name(), x.item())
"""


@pytest.fixture(scope="module")
def seen(simulator):
    options = ["--soc", "910_93", "--cards", "3", "--memory", "256M"]
    return simulator.outcome("cards.py", "--no-check", *options, TASK_QUEUE_ENABLE="0")


def test_the_options_describe_the_cards(seen):
    assert (seen["name"], seen["count"], seen["total"]) == ("Ascend910_9382", 3, 256 * 2**20)


def test_a_full_card_gives_torchs_own_error(seen):
    assert seen["full"]["error"].startswith("OutOfMemoryError")
    assert 192 <= seen["full"]["mib"] <= 256


def test_tensors_move_between_cards(seen):
    assert seen["relay"] == [0, 8, 16, 24, 32]


def test_a_private_format_keeps_the_values(seen):
    assert seen["fractal"]["is_kept"]
    assert seen["fractal"]["multiplies"]


def test_a_missing_wait_gives_the_stale_value(seen):
    assert seen["unordered"] == [0, 4]


def test_what_is_not_modelled_names_itself(seen):
    assert "(aclop) operator Pdist is not modelled" in seen["operator"]
    assert "(aclop) operator Sort is not modelled" in seen["fractal"]["sort"]


def test_a_group_of_one_rank_works(seen):
    assert seen["collective"] == ""


def test_a_form_that_a_row_lacks_names_itself(simulator):
    done = simulator.python(
        """if True:
        import torch, torch_npu
        x = torch.ones(1, 2, 8, dtype=torch.int8, device="npu")
        torch_npu.npu_fused_infer_attention_score(x.half(), x, x)
        torch.npu.synchronize()
        """
    )
    assert done.returncode == 1
    assert "with a quantised cache is not modelled" in done.stderr


@pytest.mark.parametrize(
    ("chosen", "count"), [("0,2", 2), ("0, 1", 1), ("1,7,2", 1), ("1,0", 0), (",0", 0)]
)
def test_the_list_of_visible_cards_is_read_as_cann_reads_it(simulator, chosen, count):
    done = simulator.python(
        """if True:
        import ctypes
        ctypes.CDLL("libascendcl.so").aclrtGetDeviceCount(ctypes.byref(count := ctypes.c_int()))
        print(count.value)
        """,
        *["--cards", "3"],
        ASCEND_RT_VISIBLE_DEVICES=chosen,
    )
    assert done.stdout == f"{count}\n", done.stderr


def test_visible_cards_can_be_chosen_after_the_import(simulator):
    done = simulator.python(
        """if True:
        import os, torch
        before = torch.npu.device_count()
        os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "1"
        print(before, torch.npu.device_count(), torch.full((1,), 5, device="npu").item())
        """,
        *["--cards", "3", "--fault", "flipped-bit", "--fault-card", "0"],
    )
    assert done.stdout.split() == ["3", "1", "5"], done.stderr


def test_a_seed_fixes_the_random_schedule(simulator):
    def outcome(seed):
        return simulator.python(ORDER, "--schedule", "random", "--seed", seed).stdout

    first = outcome("1")
    assert first.startswith("Ascend910B3")
    assert outcome("1") == first != outcome("2")


@pytest.mark.parametrize("queue", ["0", "1"])
def test_eight_threads_neither_deadlock_nor_race(simulator, queue):
    totals = simulator.outcome("threads.py", "--cards", "2", "--check", TASK_QUEUE_ENABLE=queue)
    assert totals == [150 * number for number in range(8)]
