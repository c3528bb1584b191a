"""Two training steps of a Llama 2 with random weights, such as `llama.py 7B lora`."""

import argparse

import torch
import torch.distributed as dist
import torch_npu  # noqa: F401
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore
from transformers import AutoModelForCausalLM, LlamaConfig

SIZES = {
    "7B": LlamaConfig(),
    "70B": LlamaConfig(
        hidden_size=8192,
        intermediate_size=28672,
        num_hidden_layers=80,
        num_attention_heads=64,
        num_key_value_heads=8,
    ),
}


class Lora(nn.Module):
    def __init__(self, base: nn.Linear, rank: int = 16) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False, device="npu")
        self.up = nn.Linear(rank, base.out_features, bias=False, device="npu")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.base(x) + self.up(self.down(x.float())).to(x.dtype)


def on_one_card(config: LlamaConfig) -> nn.Module:
    with torch.device("npu"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def with_lora(config: LlamaConfig) -> nn.Module:
    model = on_one_card(config).requires_grad_(False)
    for layer in model.model.layers:
        layer.self_attn.q_proj = Lora(layer.self_attn.q_proj)
        layer.self_attn.v_proj = Lora(layer.self_attn.v_proj)
    return model


def sharded(config: LlamaConfig, cards: int) -> nn.Module:
    """Rank 0 runs alone: the fake process group stands for the others."""
    torch.npu.set_device(0)
    dist.init_process_group("npu:fake", store=FakeStore(), rank=0, world_size=cards)
    mesh = dist.init_device_mesh("npu", (cards,))
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for module in [*model.model.layers, model]:
        fully_shard(module, mesh=mesh, mp_policy=policy)
    return model.to_empty(device="npu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("method", choices=["lora", "adamw", "fsdp"])
    parser.add_argument("--cards", type=int, default=64, help="for fsdp (%(default)s)")
    parser.add_argument("--tokens", type=int, default=4096, help="on each card (%(default)s)")
    arguments = parser.parse_args()
    config = SIZES[arguments.size]
    if arguments.method == "fsdp":
        model = sharded(config, arguments.cards)
    else:
        model = with_lora(config) if arguments.method == "lora" else on_one_card(config)
    model.gradient_checkpointing_enable()
    trained = [each for each in model.train().parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(trained)
    for _ in range(2):  # only the second step starts with the optimiser's state
        tokens = torch.randint(config.vocab_size, (1, arguments.tokens)).npu()
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        print("loss:", loss.item())


if __name__ == "__main__":
    main()
