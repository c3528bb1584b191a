"""Qwen3 and Qwen3-MoE with two layers of random weights, in bfloat16 or W8A8."""

import torch
import transformers
from safetensors.torch import load_file, save_file

SIZES = {
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "max_position_embeddings": 256,
    # Large enough for every layer to decide the next token.
    "initializer_range": 0.08,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
CONFIGS = {
    "dense": transformers.Qwen3Config(**SIZES),
    "experts": transformers.Qwen3MoeConfig(**SIZES, **EXPERTS, norm_topk_prob=True),
}
INT8 = {"num_bits": 8, "type": "int", "symmetric": True}
W8A8 = {
    "quant_method": "compressed-tensors",
    "format": "int-quantized",
    "ignore": ["lm_head", "re:.*mlp.gate$"],
    "config_groups": {
        "projections": {
            "targets": ["Linear"],
            "weights": {**INT8, "strategy": "channel", "dynamic": False},
            "input_activations": {**INT8, "strategy": "token", "dynamic": True},
        }
    },
}


def save_tiny_model(config, folder):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    return folder


def save_in_w8a8(model, folder):
    """Also rounds `model`'s own weights, so that only the activations tell the two apart."""
    rounded = load_file(model / "model.safetensors")
    quantised = dict(rounded)
    for name, weight in quantised.copy().items():
        if name.endswith("_proj.weight"):
            scale = weight.abs().amax(1, keepdim=True) / 127
            values = (weight.float() / scale).round().clamp(-127, 127)
            quantised[name], quantised[f"{name}_scale"] = values.to(torch.int8), scale
            rounded[name] = values * scale
    config = transformers.AutoConfig.from_pretrained(model)
    config.quantization_config = W8A8
    config.save_pretrained(folder)
    save_file(quantised, folder / "model.safetensors", {"format": "pt"})
    save_file(rounded, model / "model.safetensors", {"format": "pt"})
    return folder
