"""Trains a tiny random model as people do. Usage: recipes.py RECIPE cpu|npu LOSSES.json"""

import json
import sys
import tempfile
from pathlib import Path

import datasets
import peft
import torch
import transformers
import trl
from tokenizers import Tokenizer, models, pre_tokenizers

STEPS, SAMPLES, VOCABULARY = 4, 4, 64
RECIPE, DEVICE, RESULT = sys.argv[1:]
ON_CARD = DEVICE == "npu"


def llama(fused_attention=False, dtype=torch.float32):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    attention = "flash_attention_2" if fused_attention and ON_CARD else "sdpa"
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return model.to(dtype)


def tokenizer():
    words = Tokenizer(models.WordLevel({f"w{n}": n for n in range(VOCABULARY)}, unk_token="w3"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="w0", eos_token="w2"
    )


def tokens(length, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(4, VOCABULARY, (length,), generator=generator).tolist()


def text(length, seed):
    return "".join(f" w{token}" for token in tokens(length, seed))


def options(cards=1, **more):
    """Every step takes all the samples, so neither their order nor the number of cards matters."""
    return {
        "output_dir": FOLDER,
        "max_steps": STEPS,
        "per_device_train_batch_size": SAMPLES // (cards if ON_CARD else 1),
        "learning_rate": 3e-3,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": [],
        "use_cpu": not ON_CARD,
        "bf16": False,
        **more,
    }


def losses_of(trainer):
    assert trainer.args.device.type == DEVICE
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def train(model, lengths=(16,) * SAMPLES, **more):
    samples = [{"input_ids": tokens(length, seed)} for seed, length in enumerate(lengths)]
    arguments = transformers.TrainingArguments(**options(**more))
    padding = transformers.DataCollatorForLanguageModeling(tokenizer(), mlm=False)
    return losses_of(transformers.Trainer(model, arguments, padding, samples))


def lora():
    adapted = peft.get_peft_model(llama(), peft.LoraConfig(target_modules="all-linear"))
    return train(adapted, bf16=ON_CARD, gradient_checkpointing=True)


def padded_attention():
    return train(llama(fused_attention=True), lengths=(16, 9, 12, 5), bf16=ON_CARD)


def packed_sft():
    """The CPU pads the same samples."""
    samples = datasets.Dataset.from_dict({"text": [text(5 + 3 * n, n) for n in range(SAMPLES)]})
    config = trl.SFTConfig(**options(packing=ON_CARD, max_length=64, bf16=ON_CARD))
    model = llama(fused_attention=True)
    return losses_of(trl.SFTTrainer(model, config, None, samples, processing_class=tokenizer()))


def dpo():
    columns = {
        name: [text(6, 10 * place + n) for n in range(SAMPLES)]
        for place, name in enumerate(["prompt", "chosen", "rejected"])
    }
    trainer = trl.DPOTrainer(
        llama(),
        llama(),
        trl.DPOConfig(**options()),
        train_dataset=datasets.Dataset.from_dict(columns),
        processing_class=tokenizer(),
    )
    return losses_of(trainer)


def fsdp2():
    sharding = {"fsdp": True, "fsdp_config": {"version": 2}}
    return train(llama(), cards=2, **(sharding if ON_CARD else {}))


def deepspeed():
    automatic = ["train_micro_batch_size_per_gpu", "train_batch_size", "gradient_clipping"]
    config = {"zero_optimization": {"stage": 3}, **dict.fromkeys(automatic, "auto")}
    return train(llama(), cards=2, deepspeed=config if ON_CARD else None)


def stable_diffusion():
    import diffusers
    from diffusers.models import activations

    # With torch_npu installed, diffusers calls its GeGLU even for tensors on the CPU.
    if not ON_CARD:
        activations.is_torch_npu_available = lambda: False
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        down_block_types=["CrossAttnDownBlock2D", "DownBlock2D"],
        up_block_types=["UpBlock2D", "CrossAttnUpBlock2D"],
        block_out_channels=[32, 64],
        layers_per_block=1,
        cross_attention_dim=16,
    ).to(DEVICE)
    latents, prompt = torch.randn(2, 4, 8, 8).to(DEVICE), torch.randn(2, 5, 16).to(DEVICE)
    optimiser, losses = torch.optim.SGD(unet.parameters(), lr=0.05), []
    for _ in range(STEPS):
        loss = torch.nn.functional.mse_loss(unet(latents, 10, prompt).sample, latents)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def trainer():
    return train(llama())


with tempfile.TemporaryDirectory() as FOLDER:
    Path(RESULT).write_text(json.dumps(globals()[RECIPE]()))
