"""Two ranks whose peaks must not depend on --shapes-only. Prints them, as JSON."""

import gc
import json
import os
import subprocess
import sys
import tempfile

CARDS, WIDTH, HEADS, TOKENS, VOCABULARY = 2, 384, 6, 192, 1000
LARGE = 1 << 17

if len(sys.argv) == 1:
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            subprocess.Popen(
                [sys.executable, __file__, str(rank), folder],
                stdout=subprocess.PIPE,
                env={**os.environ, "PYTORCH_NPU_ALLOC_CONF": f"expandable_segments:{rank == 1}"},
            )
            for rank in range(CARDS)
        ]
        print(json.dumps([json.loads(each.communicate()[0].splitlines()[-1]) for each in ranks]))
    sys.exit(max(abs(each.returncode) for each in ranks))

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
import torch_npu  # noqa: E402
from torch import nn  # noqa: E402
from torch.distributed.fsdp import fully_shard  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

RANK = int(sys.argv[1])


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, cache=None, position=None):
        q, k, v = self.qkv(self.norm(x)).unflatten(2, [3, HEADS, -1]).permute(2, 0, 3, 1, 4)
        if cache is not None:
            k, v = cache[0].index_copy_(2, position, k), cache[1].index_copy_(2, position, v)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=cache is None)
        mixed = functional.dropout(mixed.transpose(1, 2).flatten(2), 0.1, self.training)
        return x + functional.silu(self.out(mixed))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.layers = nn.ModuleList([Layer(), Layer()])

    def forward(self, tokens):
        x = self.layers[0](self.embedding(tokens))
        return self.head(checkpoint(self.layers[1], x, use_reentrant=False))


def train(model):
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        tokens = torch.randint(VOCABULARY, (1, TOKENS)).npu()
        functional.cross_entropy(model(tokens)[0], tokens[0]).backward()
        optimiser.step()
        optimiser.zero_grad()
        torch.npu.synchronize()


def dense():
    train(Decoder().npu())


@torch.no_grad()
def captured_decode():
    model = Decoder().npu().eval()
    caches = torch.zeros(2, 2, 4, HEADS, TOKENS, WIDTH // HEADS, device="npu")
    token, position = torch.ones(4, 1).long().npu(), torch.tensor([0]).npu()
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        x = model.embedding(token)
        for layer, cache in zip(model.layers, caches, strict=True):
            x = layer(x, cache, position)
        token.copy_(model.head(x).argmax(-1))
        position.add_(1)
    for _ in range(3):
        graph.replay()
    assert position.item() == 3


def sharded():
    model = Decoder().npu()
    for module in [*model.layers, model]:
        fully_shard(module)
    train(model)


def peaks_of(job):
    gc.collect()
    torch.npu.empty_cache()
    torch.npu.reset_peak_memory_stats()
    job()
    return [torch.npu.max_memory_allocated(), torch.npu.max_memory_reserved()]


def cost_of_a_group(mebibytes):
    options = torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options()
    options.hccl_config = {"hccl_buffer_size": mebibytes} if mebibytes else {}
    x = torch.ones(4, device="npu")
    before = torch.npu.mem_get_info()[0]
    group = dist.new_group(pg_options=options)
    dist.all_reduce(x, group=group)
    assert x.tolist() == [CARDS] * 4
    taken = before - torch.npu.mem_get_info()[0]
    dist.destroy_process_group(group)
    del group
    return [taken, before - torch.npu.mem_get_info()[0]]


def exchange():
    integers = torch.arange(LARGE, device="npu")
    dist.all_reduce(integers)
    assert torch.equal(integers.cpu(), CARDS * torch.arange(LARGE))
    floats = torch.ones(LARGE, device="npu")
    total = floats.sum() if RANK else torch.ones([], device="npu")
    dist.all_reduce(total)
    total.item()  # host_reads: made up


torch.npu.set_device(RANK)
dist.init_process_group("hccl", f"file://{sys.argv[2]}/store", rank=RANK, world_size=CARDS)
exchange()
groups = [cost_of_a_group(None), cost_of_a_group(3)]
peaks = {job.__name__: peaks_of(job) for job in (dense, captured_decode, sharded)}
dist.destroy_process_group()
print("\n" + json.dumps({"peaks": peaks, "groups": groups}))
