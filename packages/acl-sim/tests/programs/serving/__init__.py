"""Samples for the operators that vllm-ascend calls, each against plain PyTorch on the CPU."""

import torch

from serving import atb, caches, experts, products, quantisation, sequences


def check_serving():
    for module in (quantisation, products, experts, caches, sequences, atb):
        for name, check in vars(module).items():
            if name.startswith("check_"):
                torch.manual_seed(0)
                check()
