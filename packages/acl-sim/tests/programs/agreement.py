"""Runs one call on the card and on the CPU, and notes any difference in `problems`."""

import contextlib

import torch
from outcome import comparisons, rows_called
from torch.utils._pytree import tree_map_only

problems = {}


@contextlib.contextmanager
def checking(name):
    rows_called()
    try:
        yield
        comparisons.update(rows_called())
    except Exception as error:
        problems[name] = str(error)[:1500]


def agree(name, on_card, on_cpu, *arguments):
    def run(function, device):
        return function(*tree_map_only(torch.Tensor, lambda x: x.to(device, copy=True), arguments))

    with checking(name):
        torch.testing.assert_close(
            run(on_card, "npu"), run(on_cpu, "cpu"), rtol=1e-4, atol=1e-4, check_device=False
        )


def same(name, function, *arguments):
    agree(name, function, function, *arguments)


def with_gradients(function):
    def run(*tensors):
        leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]
        result = function(*tensors)
        slopes = torch.linspace(-1, 2, result.numel()).reshape(result.shape).to(result)
        return result, torch.autograd.grad(result, leaves, slopes)

    return run
