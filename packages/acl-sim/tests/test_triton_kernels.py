"""Triton kernels, written by hand and by torch.compile, against torch on the CPU."""

import ctypes
import os

import pytest

if not os.environ.get("ACL_SIM_HOME"):
    pytest.skip("test_triton.py runs these under the simulator", allow_module_level=True)

import torch
import triton
import triton.language as tl
from torch._inductor.utils import run_and_get_code
from triton.language.extra.cann import extension, libdevice

from acl_sim.triton.tiling import AFFORDABLE_TILES, count_tiles, draw


@pytest.fixture(autouse=True)
def working_card():
    torch.manual_seed(0)
    yield
    ctypes.CDLL("libascendcl.so").aclsimSettle()  # a failed kernel stops the card


def launch(kernel, *arguments, grid=(1,), **constants):
    """Gives each tensor argument back, on the CPU."""
    arguments = [each.npu() if torch.is_tensor(each) else each for each in arguments]
    kernel[grid](*arguments, **constants)
    torch.npu.synchronize()
    return [each.cpu() for each in arguments if torch.is_tensor(each)]


@triton.jit
def add_one(source, target, count, shift=0, BLOCK: tl.constexpr = 8):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + lanes, tl.load(source + lanes + shift, lanes < count) + 1, lanes < count)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64])
def test_arithmetic_rounds_as_torch_does(dtype):
    values = (torch.randn(29) * 100).to(dtype)
    _, result = launch(add_one, values, torch.zeros_like(values), 29, grid=(4,))
    assert torch.equal(result, values + 1)


@pytest.mark.parametrize(
    ("sizes", "shift", "message"),
    [
        ((8, 8), 1, "load outside its allocation, at element 8 of the 8 behind source"),
        ((8, 8), -1, "load outside its allocation, at element -1 of"),
        ((8, 7), 0, "store outside its allocation, at element 7 of the 7 behind target"),
        ((0, 8), 0, "load outside its allocation"),
    ],
)
def test_an_access_outside_the_allocation_is_an_error(sizes, shift, message):
    with pytest.raises(RuntimeError, match=message) as caught:
        launch(add_one, *map(torch.zeros, sizes), 8, shift)
    assert "at tl.store(target + lanes" in str(caught.value)


@triton.jit
def narrow(source, target, MODE: tl.constexpr):
    lanes = tl.arange(0, 4)
    values = tl.load(source + lanes).cast(target.dtype.element_ty, overflow_mode=MODE)
    tl.store(target + lanes, values)


@pytest.mark.parametrize(
    ("source", "target", "mode", "expected"),
    [
        (torch.bfloat16, torch.int8, "saturate", [-128, -3, 127, 127]),
        (torch.int32, torch.int8, "saturate", [-128, -3, 127, 127]),
        (torch.int32, torch.uint8, "saturate", [0, 0, 128, 255]),
        (torch.int32, torch.int8, "trunc", [-44, -3, -128, 44]),
    ],
)
def test_a_cast_honours_its_overflow_mode(source, target, mode, expected):
    values = torch.tensor([-300, -3, 128, 300], dtype=source)
    _, result = launch(narrow, values, torch.zeros(4, dtype=target), MODE=mode)
    assert result.tolist() == expected


def test_a_view_may_reach_the_rest_of_its_allocation():
    whole, target = torch.arange(16.0).npu(), torch.zeros(8).npu()
    add_one[(1,)](whole[8:], target, 8, -8)
    assert target.tolist() == list(range(1, 9))


def test_a_host_tensor_is_refused():
    with pytest.raises(ValueError, match="source must be a tensor on an NPU; it is on cpu"):
        add_one[(1,)](torch.zeros(8), torch.zeros(8).npu(), 8)


def test_a_kernel_runs_after_what_the_task_queue_holds():
    values, target = torch.zeros(8).npu(), torch.zeros(8).npu()
    stream = torch.npu.current_stream().npu_stream
    add_one[(1,)](values, target, 8, stream=stream)
    for _ in range(300):
        values += 1
    add_one[(1,)](values, target, 8, stream=stream)
    assert target.tolist() == [301] * 8


def test_a_missing_wait_gives_the_stale_value():
    values, target = torch.zeros(8).npu(), torch.zeros(8).npu()
    with torch.npu.stream(side := torch.npu.Stream()):
        add_one[(1,)](values, target, 8)
    assert target.tolist() == [0] * 8
    torch.npu.current_stream().wait_stream(side)
    assert target.tolist() == [1] * 8


def test_a_graph_replays_a_kernel_after_many_other_launches():
    counter, other = torch.zeros(8).npu(), torch.zeros(8).npu()
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        add_one[(1,)](counter, counter, 8)
    for _ in range(200):
        add_one[(1,)](other, other, 8)
        torch.npu.synchronize()
    graph.replay()
    graph.replay()
    assert (counter.tolist(), other.tolist()) == ([2] * 8, [200] * 8)


@triton.jit
def take_tickets(counters, largest, places, tickets, untouched):
    lanes = tl.arange(0, 8)
    place = tl.load(places + lanes)
    tl.store(tickets + lanes, tl.atomic_add(counters + place, 1))
    tl.atomic_max(largest + place, -lanes.to(tl.float32), lanes > 0)
    tl.atomic_add(untouched, 1, tl.program_id(0) > 0)


def test_atomics_on_one_address_take_turns():
    zeros = [torch.zeros(size, dtype=torch.int32) for size in (2, 8, 1)]
    places = torch.tensor([0, 1, 0, 0, 1, 0, 0, 0])
    counters, largest, _, tickets, untouched = launch(
        take_tickets, zeros[0], torch.full((2,), -9.0), places, *zeros[1:]
    )
    assert (counters.tolist(), largest.tolist(), untouched.tolist()) == ([6, 2], [-2, -1], [0])
    assert sorted(tickets[places == 0].tolist()) == list(range(6))


@triton.jit
def fold_rows(source, sums, winners, running):
    rows, columns = tl.arange(0, 3), tl.arange(0, 7)
    places = rows[:, None] * 7 + columns[None, :]
    values = tl.load(source + places)
    tl.store(sums + columns, tl.sum(values, 0) + tl.max(values))
    tl.store(winners + rows, tl.argmax(values, 1))
    tl.store(running + places, tl.cumsum(values, 1, reverse=True))


def test_reductions_and_scans():
    values = torch.randint(-3, 4, (3, 7)).float()
    outputs = torch.zeros(7), torch.zeros(3, dtype=torch.int32), torch.zeros(3, 7)
    _, sums, winners, running = launch(fold_rows, values, *outputs)
    assert torch.equal(sums, values.sum(0) + values.max())
    assert torch.equal(winners.long(), values.argmax(1))
    assert torch.equal(running, values.flip(1).cumsum(1).flip(1))


@triton.jit
def python_syntax(target, limit):
    lanes = tl.arange(0, 8)
    for step in range(-3, -2):
        tl.store(target + lanes, min(lanes, limit) + step // 2, (lanes > 1) and (lanes < 6))
    if limit > 100:
        tl.store(target, 77)


def test_python_syntax_means_what_it_does_to_tritons_compiler():
    (result,) = launch(python_syntax, torch.zeros(8, dtype=torch.int32), 4)
    assert result.tolist() == [0, 0, 1, 2, 3, 3, 0, 0]


@triton.jit
def mixed_integers(narrow, wide, target):
    lanes = tl.arange(0, 4)
    for turn in range(3):  # later turns take the shortcuts
        small, large = tl.load(narrow + lanes), tl.load(wide + lanes)
        mask = (small[:, None] >= 0) & (large[None, :] > 3) | (turn < 0)
        value = (3 * small)[:, None] + large[None, :] - 1
        tl.store(target + turn * 16 + lanes[:, None] * 4 + lanes[None, :], value, mask)


def test_repeated_arithmetic_keeps_its_types():
    small = torch.tensor([2**30, -1, 0, 5], dtype=torch.int32)
    large = torch.tensor([2**40, 3, 4, -7])
    *_, result = launch(mixed_integers, small, large, torch.zeros(3, 4, 4, dtype=torch.int64))
    expected = ((3 * small)[:, None] + large - 1) * ((small >= 0)[:, None] & (large > 3))
    assert torch.equal(result, expected.expand(3, 4, 4))


@triton.jit
def asserts_positive(source):
    tl.device_assert(tl.load(source) > 0, "not positive")


def test_assertions_are_compiled_only_for_debugging():
    launch(asserts_positive, torch.zeros(1))
    with pytest.raises(RuntimeError, match="device_assert failed: not positive"):
        launch(asserts_positive, torch.zeros(1), debug=True)


@triton.jit
def changes_type_in_a_loop(target, count):
    total = 0
    for _ in range(count):
        total += 0.5
    tl.store(target, total)


def test_what_triton_would_not_compile_does_not_run():
    with pytest.raises(triton.CompilationError):
        launch(changes_type_in_a_loop, torch.zeros(1), 2)


@triton.jit
def missing_function(target):
    tl.store(target, libdevice.j0(1.0))


@triton.jit
def missing_template(target):
    extension.custom("__builtin_indirect_store", target)


@triton.jit
def missing_operation(target):
    lanes = tl.arange(0, 4)
    tl.store(target + lanes, tl.sort(tl.load(target + lanes)))


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (missing_function, "libdevice.j0"),
        (missing_template, "__builtin_indirect_store"),
        (missing_operation, "sort"),
    ],
)
def test_what_cannot_be_interpreted_is_named(kernel, name):
    with pytest.raises(Exception, match=f"acl-sim cannot interpret `{name}`"):
        launch(kernel, torch.zeros(4))


@triton.jit
def templates(table, indices, gathered, selected, scattered, put):
    """Each tile of 4 by 4 starts at column 2 of 5, and overhangs the index's 3 rows."""
    rows, columns = tl.arange(0, 4)[:, None], 2 + tl.arange(0, 4)[None, :]
    places, inside = rows * 5 + columns, (rows < 3) & (columns < 5)
    vector = tl.load(indices + tl.arange(0, 4), tl.arange(0, 4) < 3)
    index = tl.broadcast_to(vector[:, None], (4, 4))
    values = extension.gather_out_to_ub(table, index, 6, 0, (5, 1), (3, 5), (0, 2))
    tl.store(gathered + places, values, inside)
    out = tl.zeros((4, 4), tl.float32)
    out = extension.custom(
        "__builtin_index_select", table, vector, 0, 6, (3, 5), (0, 2), (5, 1), out=out
    )
    tl.store(selected + places, out, inside)
    extension.scatter_ub_to_out(scattered, values, index, 6, 0, (5, 1), (3, 5), (0, 2))
    extension.index_put(put, vector, values, 0, 6, (3, 5), (0, 2), (5, 1))


def test_templates_wrap_negative_indices_and_skip_those_out_of_range():
    table = torch.randn(6, 5)
    outputs = [torch.zeros(rows, 5) for rows in (3, 3, 6, 6)]
    _, _, *results = launch(templates, table, torch.tensor([2, -1, 6]), *outputs)
    read, written = torch.zeros(3, 5), torch.zeros(6, 5)
    read[:2, 2:] = written[[2, 5], 2:] = table[[2, 5], 2:]
    torch.testing.assert_close(results, [read, read, written, written], rtol=0, atol=0)


@triton.jit
def through_tables(sources, targets, counter):
    rows, columns = tl.arange(0, 2)[:, None], tl.arange(0, 4)[None, :]
    source = tl.load(sources + rows).to(tl.pointer_type(tl.float32))
    target = tl.load(targets).to(tl.pointer_type(tl.float32))
    tl.store(target + rows * 4 + columns, tl.load(source + 2 * columns), columns < 3)
    tl.atomic_add(tl.load(counter).to(tl.pointer_type(tl.int32)) + columns // 3, 1)


def addresses(*tensors):
    return torch.tensor([each.data_ptr() for each in tensors])


def test_a_pointer_may_come_from_a_table_of_addresses():
    first, second = torch.arange(8.0).npu(), torch.arange(10.0, 18).npu()
    target, counter = torch.zeros(2, 4).npu(), torch.zeros(2, dtype=torch.int32).npu()
    launch(through_tables, addresses(second, first), addresses(target), addresses(counter))
    assert target.tolist() == [[10, 12, 14, 0], [0, 2, 4, 0]]
    assert counter.tolist() == [3, 1]


@pytest.mark.parametrize("address", [0, 2**55, -8])
def test_an_address_in_no_allocation_is_an_error(address):
    table = torch.tensor([address] * 2)
    with pytest.raises(RuntimeError, match="load through an address that is no argument"):
        launch(through_tables, table, table, table)


@triton.jit
def store_address(values, target):
    tl.store(target, (values + 1).to(tl.int64))


def test_a_pointer_as_a_number_is_the_tensors_address():
    values = torch.zeros(8).npu()
    _, target = launch(store_address, values[2:], torch.zeros(1, dtype=torch.int64))
    assert target.item() == values[3:].data_ptr()


get_element, load, static_range = extension.get_element, tl.load, tl.static_range


@triton.jit
def inside_a_block(source, indices, gathered, moved, picked, offset):
    places = tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
    block = load(source + places)
    tl.store(gathered + places, tl.gather(block, load(indices + places), 1))
    part = tl.extract_slice(block, (0, offset), (2, 2), (1, 2))
    tl.store(moved + places, extension.insert_slice(block, part, (0, offset - 1), (2, 2), (1, 1)))
    for row in static_range(2):
        tl.store(picked + row, get_element(block, (row, offset)))


def test_indexing_inside_a_block_with_builtins_bound_to_globals():
    source, indices = torch.arange(8.0).view(2, 4), torch.tensor([[3, 0, 0, 4], [1, 2, -1, 0]])
    outputs = torch.zeros(2, 4), torch.zeros(2, 4), torch.zeros(2)
    _, _, gathered, moved, picked = launch(inside_a_block, source, indices, *outputs, 1)
    assert gathered.nan_to_num(-1).tolist() == [[3, 0, 0, -1], [5, 6, -1, 4]]
    assert moved.tolist() == [[1, 3, 2, 3], [5, 7, 6, 7]]
    assert picked.tolist() == [1, 5]
    with pytest.raises(RuntimeError, match="insert_slice outside its block"):
        launch(inside_a_block, source, indices, *outputs, 4)


def test_a_compiled_kernel_can_be_launched_again():
    values = torch.zeros(16).npu()
    compiled = add_one[(1,)](values, values, 16)
    compiled[2, 1, 1](values, values, 16, 0)
    assert values.tolist() == [2] * 8 + [1] * 8
    with pytest.raises(TypeError, match="takes 4 arguments, not 2"):
        compiled[2, 1, 1](values, values)


def test_tritons_own_autotuner_works():
    configs = [triton.Config({"BLOCK": block}) for block in (8, 16)]
    tuned = triton.autotune(configs, key=["count"])(add_one)
    _, result = launch(tuned, torch.ones(8), torch.zeros(8), 8)
    assert result.tolist() == [2] * 8


def test_the_seed_draws_among_the_affordable_tilings(monkeypatch):
    configs = [triton.Config({"X0BLOCK": 1024, "X0BLOCK_SUB": 2**n}) for n in range(11)]
    drawn = set()
    for seed in range(60):
        monkeypatch.setenv("ACL_SIM_SEED", str(seed))
        config = draw(configs, {"x0": 2000}, "kernel")[0]
        assert config is draw(configs, {"x0": 2000}, "kernel")[0]
        drawn.add(count_tiles(config.kwargs, {"x0": 2000}))
    assert drawn == {2, 4, 8, 16, AFFORDABLE_TILES}


def test_torch_compile_uses_torch_npus_own_code_generator():
    def model(table, index):
        return table[index].tanh().sum(0)

    table, index = torch.randn(50, 40), torch.randint(-50, 50, (32,))
    result, (code,) = run_and_get_code(torch.compile(model), table.npu(), index.npu())
    torch.testing.assert_close(result.cpu(), model(table, index))
    # Inductor's stock generator, to which torch_npu falls back silently, has no such blocks.
    assert "BLOCK_SUB" in code


def test_a_compiled_model_trains():
    layers = [torch.nn.Embedding(20, 16), torch.nn.LayerNorm(16), torch.nn.GELU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(16, 4))
    words, labels = torch.randint(20, (8,)), torch.randint(4, (8,))

    def gradients(loss, *inputs):
        return [each.cpu() for each in torch.autograd.grad(loss(*inputs), [*model.parameters()])]

    def loss(words, labels):
        return torch.nn.functional.cross_entropy(model(words), labels)

    expected = gradients(loss, words, labels)
    model.npu()
    torch.testing.assert_close(gradients(torch.compile(loss), words.npu(), labels.npu()), expected)


def test_a_hand_written_kernel_inside_torch_compile():
    def twice(values):
        target = torch.empty_like(values)
        add_one[(1,)](values * 2, target, 8, 0, 8)
        return target

    assert torch.compile(twice, fullgraph=True)(torch.ones(8).npu()).tolist() == [3] * 8
