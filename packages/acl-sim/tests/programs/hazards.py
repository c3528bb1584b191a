"""Small programs with and without a stream bug. Prints what --check found in each, as JSON."""

import contextlib
import ctypes
import json
import os

import torch
import torch_npu

from acl_sim.check.findings import Collector
from acl_sim.check.settling import settle

runtime = ctypes.CDLL("libascendcl.so")
main, side, third = torch.npu.current_stream(), torch.npu.Stream(), torch.npu.Stream()
on = torch.npu.stream


def ready(*shape):
    tensor = torch.ones(shape, device="npu")
    torch.npu.synchronize()
    return tensor


def address(tensor):
    return ctypes.c_void_p(tensor.data_ptr())


def racy_read_after_write():
    x = ready(64)
    with on(side):
        x.add_(1)
    return x * 2


def racy_write_after_read():
    x = ready(64)
    with on(side):
        kept = x.sin()
    return kept, x.zero_()


def racy_wait_too_early():
    x = ready(64)
    event = side.record_event()
    with on(side):
        x.mul_(2)
    main.wait_event(event)
    return x.cos()


def racy_overlapping_slices():
    x = ready(8, 8)
    with on(side):
        x[:, 3].exp_()
    x[5].tanh_()


def racy_block_reused():
    x = ready(4096)
    with on(side):
        kept = x.abs()
    del x
    return kept, torch.full((4096,), 7.0, device="npu")


def racy_copy_to_host():
    x = ready(64)
    with on(side):
        x.sqrt_()
    x.cpu()


def racy_pinned_buffer_rewritten():
    x, pinned = ready(64), torch.ones(64).pin_memory()
    x.copy_(pinned, non_blocking=True)
    pinned.fill_(2)
    return pinned


def racy_download_read_early():
    return ready(64).to("cpu", non_blocking=True).tolist()


def racy_input_shared_with_a_replay():
    x = ready(64)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        kept = x.sinh()
    graph.replay()
    with on(side):
        x.fill_(7)
    return graph, kept


def racy_inside_a_graph():
    x = ready(64)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        side.wait_stream(torch.npu.current_stream())
        with on(side):
            x.log_()
        x.sub_(1)
        torch.npu.current_stream().wait_stream(side)
    graph.replay()
    return graph


def racy_replay_against_eager():
    x = ready(64)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        x.div_(3)
    with on(side):
        graph.replay()
    return graph, x.neg()


def freed_pinned_buffer():
    x, pinned = ready(16), ctypes.c_void_p()
    runtime.aclrtMallocHost(ctypes.byref(pinned), ctypes.c_size_t(64))
    size, stream = ctypes.c_size_t(64), ctypes.c_void_p(main.npu_stream)
    runtime.aclrtMemcpyAsync(address(x), size, pinned, size, 1, stream)
    runtime.aclrtFreeHost(pinned)


def freed_graph_input():
    x = ready(2**23)
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        total = x.sum()
    del x
    torch.npu.empty_cache()
    graph.replay()
    return graph, total


def outside_an_index():
    return ready(4).gather(0, torch.tensor([9], device="npu"))


def stuck_on_an_external_event():
    event = torch.npu.ExternalEvent()
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        event.wait()
        event.reset()
    graph.replay()
    return graph


def sound_chain_of_waits():
    x = ready(64)
    with on(side):
        x.add_(1)
    third.wait_stream(side)
    main.wait_event(third.record_event())
    return x * 2


def sound_host_waits():
    x = ready(64)
    for wait in (side.synchronize, lambda: side.record_event().synchronize()):
        with on(side):
            x.add_(1)
        wait()
        x.mul_(2)
        while not main.query():
            pass


def sound_halves_of_a_pinned_buffer():
    x, pinned = ready(32), torch.ones(64).pin_memory()
    for _ in range(2):
        pinned[:32].copy_(x, non_blocking=True)
        pinned[32:].fill_(2)
        main.record_event().synchronize()
        pinned.add_(1)


def sound_pinned_buffer_filled_before_its_gate_opens():
    x, pinned, gate = ready(64), torch.ones(64).pin_memory(), torch.npu.ExternalEvent()
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        gate.wait()
        gate.reset()
        x.copy_(pinned, non_blocking=True)
    graph.replay()
    pinned.fill_(2)
    gate.record(side)
    return graph, x, pinned


def sound_disjoint_slices():
    x, y = ready(8, 8), ready(64)
    with on(side):
        x[:, :4].add_(1)
        y[::2].add_(1)
    x[:, 4:].mul_(2)
    y[1::2].mul_(2)


def rows(*numbers):
    index = torch.tensor(numbers, device="npu")
    torch.npu.synchronize()
    return index


def index_one_cache(first, second):
    cache, values, first, second = ready(8, 8), ready(2, 8), rows(*first), rows(*second)
    with on(side):
        cache.index_copy_(0, first, values)
        cache[first] = values
    cache.index_add_(0, second, values)
    return cache, values, first, second, cache[second], cache.index_select(0, second)


def sound_different_rows_of_a_cache():
    return index_one_cache([0, 5], [6, 1])


def racy_one_row_of_a_cache():
    return index_one_cache([0, 5], [5, 1])


def page_one_cache(slot):
    """One stream writes a slot while another attends to the first three tokens of block 1."""
    keys, values = ready(2, 2, 16, 1, 32).half().unbind(1)
    token, table, slots = keys[:1, 0].clone(), rows([1]).int(), rows(slot).int()
    torch.npu.synchronize()
    with on(side):
        torch_npu.npu_scatter_pa_kv_cache(token, token, keys, values, slots, cache_mode="Norm")
    result = torch_npu.npu_fused_infer_attention_score(
        *(token, keys.flatten(2), values.flatten(2)),
        actual_seq_lengths=[1],
        actual_seq_lengths_kv=[3],
        input_layout="TND",
        block_table=table,
        block_size=16,
        num_heads=1,
    )
    return keys, token, table, slots, result


def sound_slot_beyond_a_sequence():
    return page_one_cache(16 + 3)


def racy_slot_within_a_sequence():
    return page_one_cache(16 + 2)


def sound_reads():
    x = ready(64)
    with on(side):
        kept = x + 1
    return x, kept, x + 2


def sound_record_stream():
    x = ready(4096)
    with on(side):
        kept = x.abs()
    x.record_stream(side)
    del x
    return kept, torch.full((4096,), 7.0, device="npu")


def overlong_view():
    """A card runs it, so the call must not fail."""
    x = ready(16)
    x.untyped_storage().resize_(16)
    return x.fill_(2)


collector = Collector()
os.environ.update(collector.environment)
outcome = {}
for name, scenario in list(globals().items()):
    # An error on the card ends torch_npu's task queue.
    raises = ("freed_", "outside_", "stuck_") if os.environ["TASK_QUEUE_ENABLE"] == "0" else ()
    if name.startswith(("racy_", "sound_", "overlong_", *raises)):
        with (
            contextlib.suppress(RuntimeError) if name.startswith(raises) else contextlib.ExitStack()
        ):
            kept = scenario()
            torch.npu.synchronize()
        settle()
        kept = None
        torch.npu.empty_cache()
        outcome[name] = "\n".join(finding.text for finding in collector.take())
print("\n" + json.dumps(outcome))
