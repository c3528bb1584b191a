"""For --shapes-only. The summary must name exactly the lines that end in a comment of its kind."""

import io
import json
import resource
import tempfile

import torch
import torch.distributed as dist
import torch_npu
import triton
import triton.language as tl
from torch.nn import functional
from torch.testing._internal.distributed.fake_pg import FakeStore

LARGE = 1 << 18


def uncomputed(*shape):
    count = torch.Size(shape).numel()
    return torch.randn(max(LARGE, count), device="npu")[:count].view(shape)


def small_and_integer_work_is_real():
    assert (torch.full((4,), 1.5, device="npu") * 2).tolist() == [3] * 4
    for non_blocking in (False, True):
        numbers = torch.arange(LARGE).pin_memory().to("npu", non_blocking=non_blocking)
        assert (numbers % 3 == 0).sum().item() == (LARGE + 2) // 3
    assert torch.zeros(LARGE, device="npu").half().clone()[-2:].tolist() == [0, 0]


def large_floats_are_not():
    torch.ones(LARGE, device="npu").sum().item()  # host_reads: made up
    torch.ones(LARGE).npu()[:2].cpu()  # host_reads: made up
    pinned = torch.ones(LARGE).pin_memory()
    pinned.copy_(pinned.to("npu", non_blocking=True), non_blocking=True)  # host_reads: made up
    torch.npu.synchronize()
    assert not pinned.any()
    assert torch.isfinite(uncomputed(LARGE)).all()  # host_reads: made up
    assert (uncomputed(1) / uncomputed(1)).item() == 0  # host_reads: made up
    (uncomputed(4) > 0).long().add_(1).tolist()  # host_reads: made up


def each_byte_has_its_own_record():
    table = torch.ones(8, 2, device="npu")
    table[:, 1] = uncomputed(8)
    assert table[:, 0].tolist() == [1] * 8
    table[:, 1].tolist()  # host_reads: made up
    table[:, 1] = 2
    assert table.sum().item() == 24
    order, inverse = torch.tensor([2, 0, 1]).npu(), uncomputed(6).view(torch.int64)
    inverse[order[:2]] = torch.arange(2, device="npu")
    assert (inverse[2].item(), inverse[0].item()) == (0, 1)
    inverse[1].item()  # host_reads: made up


def routing_is_balanced():
    tokens, experts = 1 << 16, 16
    chosen = uncomputed(tokens, experts).softmax(-1).topk(2)[1]  # balanced
    counts = torch.histc(chosen.float(), experts, 0, experts - 1)
    assert counts.tolist() == [tokens // 8] * experts  # host_reads: balanced
    assert len((chosen == 3).nonzero()) == tokens // 8  # dependent_shapes: balanced
    few = uncomputed(8, 4).argmax(-1)  # balanced
    assert sorted(few.tolist()) == [0, 0, 1, 1, 2, 2, 3, 3]  # host_reads: balanced
    gated = torch_npu.npu_moe_gating_top_k_softmax(uncomputed(64, 8), None, 2)[1]  # balanced
    options = {"expert_num": 8, "expert_tokens_num_type": 1, "expert_tokens_num_flag": True}
    routed = torch_npu.npu_moe_init_routing_v2(
        uncomputed(64, 4096), gated, active_num=128, active_expert_range=[0, 8], **options
    )
    assert routed[2].tolist() == [16] * 8  # host_reads: balanced


def shapes_follow_real_masks():
    mask = torch.arange(LARGE, device="npu") < 5
    assert len(uncomputed(LARGE).masked_select(mask)) == 5
    uncomputed(LARGE).masked_select(uncomputed(LARGE) > 0)  # dependent_shapes: made up


def a_replay_follows_its_inputs():
    x = torch.ones(4, device="npu")
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        y = x * 2
    x.copy_(uncomputed(4))
    graph.replay()
    y.tolist()  # host_reads: made up
    x.fill_(3)
    graph.replay()
    assert y.tolist() == [6] * 4


@triton.jit
def put(target, values):
    tl.store(target + tl.program_id(0) * 4 + tl.arange(0, 4), values)


@triton.jit
def shift(source, steps, target):
    place = source + tl.program_id(0) * 4 + tl.arange(0, 4)
    put(target, tl.load(place) + tl.load(steps))


def triton_kernels_keep_the_record():
    steps, out = torch.tensor([5]).npu(), uncomputed(4)
    shift[(1,)](torch.ones(4, device="npu"), steps, out)
    assert out.tolist() == [6] * 4
    shift[(1,)](uncomputed(4), steps, out)
    out.tolist()  # host_reads: made up
    out = torch.zeros(LARGE, device="npu")
    shift[(LARGE // 8,)](torch.zeros(LARGE, device="npu"), steps, out)
    out[0].item()  # host_reads: made up
    assert steps.item() == 5


def all_bad_calls_are_found():
    x = torch.ones(3, 3, dtype=torch.int32, device="npu")
    best = x.max(1)[0]  # refused
    best.tolist()  # host_reads: made up
    torch_npu.npu_rms_norm(uncomputed(64, 4096), uncomputed(100))  # refused
    heads = uncomputed(1, 2, 128, 1024).half()
    torch_npu.npu_fusion_attention(heads, heads, heads, 2, "BNSD")  # refused
    boxes = torch.ones(4, 4, device="npu")
    overlaps = torch_npu.npu_iou(boxes, boxes)  # not_modelled
    overlaps.tolist()  # host_reads: made up
    rows = torch.ones(4, 64, device="npu").half()
    normed = torch_npu.npu_add_rms_norm_cast(rows, rows, rows[0])  # not_modelled
    normed[0].tolist()  # host_reads: made up


def a_fake_group_gives_nothing_real():
    dist.init_process_group("npu:fake", store=FakeStore(), rank=0, world_size=64)
    count = torch.tensor([1]).npu()
    dist.broadcast(count, 0)
    assert count.item() == 1
    dist.all_reduce(count)
    count.item()  # host_reads: made up


def weights_take_no_host_memory():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with tempfile.NamedTemporaryFile() as checkpoint:
        checkpoint.truncate(1 << 31)
        mapped = torch.from_file(checkpoint.name, size=1 << 30, dtype=torch.bfloat16)
        weights = mapped.npu().view(1 << 15, -1)
    cache = torch.zeros(8 << 30, dtype=torch.int8, device="npu")  # the largest holder
    functional.dropout(weights[:4096] @ weights).clone()
    torch.npu.synchronize()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100 << 10
    del cache


def checkpoints_are_not_kept():
    state = {"weight": torch.ones(LARGE), "order": torch.arange(LARGE), "bias": torch.ones(4)}
    torch.save(state, saved := io.BytesIO())
    loaded = torch.load(io.BytesIO(saved.getvalue()), map_location="npu")
    for each in (loaded, {name: as_bytes_first(state[name]) for name in state}):
        assert (each["order"][-1].item(), each["bias"][0].item()) == (LARGE - 1, 1)
        assert each["weight"][0].item() == 0  # host_reads: made up


def as_bytes_first(tensor):
    return tensor.view(torch.uint8).npu().view(tensor.dtype)


def an_index_out_of_range_stops_the_card():
    functional.embedding(torch.tensor([3, 512]).npu(), uncomputed(512, 512))
    try:
        torch.npu.synchronize()
    except RuntimeError:
        return
    raise AssertionError("the index passed")


def streams_still_race():
    x = uncomputed(LARGE)
    torch.npu.synchronize()
    with torch.npu.stream(torch.npu.Stream()):
        x.mul_(2)
    x.sum()
    torch.npu.synchronize()


small_and_integer_work_is_real()
large_floats_are_not()
each_byte_has_its_own_record()
routing_is_balanced()
shapes_follow_real_masks()
a_replay_follows_its_inputs()
triton_kernels_keep_the_record()
all_bad_calls_are_found()
a_fake_group_gives_nothing_real()
weights_take_no_host_memory()
checkpoints_are_not_kept()
streams_still_race()
an_index_out_of_range_stops_the_card()
print("\n" + json.dumps([torch.npu.max_memory_allocated(), torch.npu.max_memory_reserved()]))
