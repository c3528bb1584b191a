"""What a program sees of three small cards. Prints the outcome of each probe, as JSON."""

import json

import torch
import torch.distributed
import torch_npu


def error_of(call):
    try:
        call()
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"
    return ""


def relay():
    x = torch.arange(5.0)
    for card in (0, 2, 1):
        x = x.to(f"npu:{card}") * 2
    return x.tolist()


def unordered_read():
    x = torch.zeros(4, device="npu")
    torch.npu.synchronize()
    with torch.npu.stream(side := torch.npu.Stream()):
        x.add_(1)
    stale = x.sum().item()
    torch.npu.current_stream().wait_stream(side)
    return [stale, x.sum().item()]


def collective():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("hccl", store=store, rank=0, world_size=1)
    torch.distributed.all_reduce(torch.ones(2, device="npu"))


def in_a_private_format():
    torch.npu.config.allow_internal_format = True
    plain = torch.arange(35.0).reshape(5, 7)
    fractal = torch_npu.npu_format_cast(plain.npu(), 29)
    return {
        "is_kept": torch.equal(fractal[2:, 1:].cpu(), plain[2:, 1:]),
        "multiplies": torch.equal((plain.t().npu() @ fractal).cpu(), plain.t() @ plain),
        "sort": error_of(fractal.sort),
    }


def fill_the_card():
    held = []
    error = error_of(lambda: held.extend(torch.empty(2**22, device="npu") for _ in range(99)))
    return {"error": error, "mib": 16 * len(held)}


print(
    "\n"
    + json.dumps(
        {
            "name": torch.npu.get_device_name(2),
            "count": torch.npu.device_count(),
            "total": torch.npu.mem_get_info(1)[1],
            "full": fill_the_card(),
            "relay": relay(),
            "unordered": unordered_read(),
            "operator": error_of(lambda: torch.pdist(torch.ones(3, 3, device="npu"))),
            "fractal": in_a_private_format(),
            "collective": error_of(collective),
        }
    )
)
