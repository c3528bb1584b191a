"""Runs unmodified models on the card and on the CPU. Any difference or CPU fallback is an error."""

import copy
import sys

import torch
import torch_npu  # noqa: F401
import transformers
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

SMALL = {
    "vocab_size": 97,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
GROUPED = {**SMALL, "num_key_value_heads": 2, "head_dim": 8}
DECODERS = {"gpt2": SMALL, "llama": GROUPED, "qwen3_moe": {**GROUPED, "num_experts": 8}}
ENCODERS = {"bert": SMALL}


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4, check_device=False)


def twins(factory, kind, settings):
    model = factory.from_config(AutoConfig.for_model(kind, **settings)).eval()
    return model, copy.deepcopy(model).npu()


def padded_batch(device):
    tokens = torch.arange(3, 27).reshape(2, 12) * 7 % 90 + 3
    mask = torch.ones_like(tokens)
    mask[1, :4] = 0
    return {"input_ids": tokens.to(device), "attention_mask": mask.to(device)}


def check_decoder(kind, settings):
    def outcome(model):
        batch = padded_batch(model.device)
        generated = model.generate(**batch, max_new_tokens=8, do_sample=False)
        result = model(batch["input_ids"], labels=batch["input_ids"])
        result.loss.backward()
        return generated, result.logits, [each.grad for each in model.parameters()]

    reference, model = twins(AutoModelForCausalLM, kind, settings)
    assert_close(outcome(model), outcome(reference))


def check_encoder(kind, settings):
    reference, model = twins(AutoModel, kind, settings)
    assert_close(model(**padded_batch("npu"))[0], reference(**padded_batch("cpu"))[0])


@torch.no_grad()
def check_captured_decode_step():
    reference, model = twins(AutoModelForCausalLM, "llama", GROUPED)
    prompt, length = torch.tensor([[5, 17, 33]]), 10
    expected = reference.generate(prompt, max_length=length, do_sample=False, eos_token_id=None)
    cache = transformers.StaticCache(model.config, max_cache_len=length)
    token = model(prompt.npu(), past_key_values=cache).logits[:, -1:].argmax(-1)
    position = torch.tensor([[3]], device="npu")
    with torch.npu.graph(graph := torch.npu.NPUGraph()):
        visible = (torch.arange(length, device="npu") <= position)[None, None]
        step = model(token, past_key_values=cache, position_ids=position, attention_mask=visible)
        token.copy_(step.logits.argmax(-1))
        position.add_(1)
    for place in range(3, length - 1):
        assert token.item() == expected[0, place]
        graph.replay()
        assert_close(step.logits[0, 0], reference(expected[:, : place + 1]).logits[0, -1])


def check_training():
    def train(network, device):
        optimiser = torch.optim.AdamW(network.parameters(), lr=0.01, eps=1e-4)
        losses = []
        for _ in range(15):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(network(images.to(device)), labels.to(device))
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            losses.append(loss.item())
        assert losses[-1] < losses[0] / 2
        return losses, network.state_dict()

    images, labels = torch.randn(16, 1, 8, 8), torch.randint(3, (16,))
    features = [nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    network = nn.Sequential(*features, nn.Flatten(), nn.LayerNorm(36), nn.Linear(36, 3))
    assert_close(train(copy.deepcopy(network).npu(), "npu"), train(network, "cpu"))


if __name__ == "__main__":
    torch.manual_seed(0)
    for name, chosen in DECODERS.items():
        check_decoder(name, chosen)
    for name, chosen in ENCODERS.items():
        check_encoder(name, chosen)
    check_captured_decode_step()
    check_training()
    print("all agree", file=sys.stdout)
