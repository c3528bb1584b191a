"""The runtime's rules as torch_npu meets them, with its queue off. Prints each error, as JSON."""

import json

import torch
import torch_npu  # noqa: F401

npu = torch.npu
side = npu.Stream()


def error_of(call, *arguments):
    try:
        call(*arguments)
    except RuntimeError as error:
        return str(error)
    return ""


def update_alpha_from_one(dtype):
    x = torch.ones(4, dtype=dtype).npu()
    out = torch.empty_like(x)
    with npu.graph(graph := npu.NPUGraph()):
        npu.graph_task_group_begin(npu.current_stream())
        torch.add(x, x, alpha=1, out=out)
        group = npu.graph_task_group_end(npu.current_stream())
    with npu.stream(side):
        npu.graph_task_update_begin(side, group)
        try:
            torch.add(x, x, alpha=2, out=out)
        finally:
            error_of(npu.graph_task_update_end, side)
    return graph


def workspace_of_a_composite_call():
    x = torch.ones(2**20, dtype=torch.bfloat16).npu()
    npu.reset_peak_memory_stats()
    x.add_(x, alpha=2)
    return npu.max_memory_allocated() - npu.memory_allocated()


outcome = {
    "float32 update": error_of(update_alpha_from_one, torch.float32),
    "bfloat16 update": error_of(update_alpha_from_one, torch.bfloat16),
    "workspace": workspace_of_a_composite_call(),
}
table = torch.ones(4).npu()
outcome["bad index"] = error_of(lambda: table.gather(0, torch.tensor([9]).npu()).cpu())
outcome["afterwards"] = error_of(lambda: table + 1)
print("\n" + json.dumps(outcome))
