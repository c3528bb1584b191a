"""Whole models in graphs: graphed callables, a training step and torch.compile."""

import pytest
import torch
from torch import nn

from accel_testkit import fallback, unsupported
from accel_testkit.tensors import assert_close
from npu_graph_tests.twins import TOLERANCE, assert_same_parameters, twin_models


def test_graphed_callable_and_its_gradients(card):
    reference, model, graphed = graphed_twins(card)
    for _ in range(3):
        model.zero_grad()
        reference.zero_grad()
        (on_card, on_cpu), outputs = backward_on_both(card, graphed, reference)
        assert_close(*outputs, TOLERANCE)
        assert_close(on_card.grad, on_cpu.grad, TOLERANCE, what="the input's gradient")
        assert_same_parameters(model, reference, "grad")


def graphed_twins(card):
    card.need("graphs", "capture")
    reference, model = twin_models(card)
    sample = torch.randn(4, 16, device=card.device, requires_grad=True)
    return reference, model, card.api.make_graphed_callables(model, (sample,))


def backward_on_both(card, graphed, reference):
    """Returns the two inputs, and the two outputs."""
    x = torch.randn(4, 16, requires_grad=True)
    inputs = [x.detach().to(card.device).requires_grad_(), x]
    outputs = [graphed(inputs[0]), reference(x)]
    for output in outputs:
        (output * output).sum().backward()
    return inputs, outputs


@pytest.mark.parametrize("start", ["none", "zeros"])
def test_gradients_accumulate_over_replays(card, start):
    """Autograd may keep the very tensor that it is handed, which the next replay overwrites."""
    reference, model, graphed = graphed_twins(card)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter) if start == "zeros" else None
    for _ in range(3):
        backward_on_both(card, graphed, reference)
    assert_same_parameters(model, reference, "grad")


def test_an_inputs_gradient_outlives_the_next_replay(card):
    reference, _, graphed = graphed_twins(card)
    (on_card, on_cpu), _ = backward_on_both(card, graphed, reference)
    backward_on_both(card, graphed, reference)
    assert_close(on_card.grad, on_cpu.grad, TOLERANCE, what="the earlier input's gradient")


def test_what_is_made_from_an_output_outlives_the_next_replay(card):
    """The output itself is the graph's own memory, by design."""
    reference, _, graphed = graphed_twins(card)
    kept = []
    for _ in range(3):
        _, outputs = backward_on_both(card, graphed, reference)
        kept.append([output.detach() * 2 for output in outputs])
    for number, (actual, expected) in enumerate(kept):
        assert_close(actual, expected, TOLERANCE, what=f"the result of replay {number}")


def test_captured_training_step(card):
    def step(network, velocities, x, target):
        loss = nn.functional.mse_loss(network(x), target)
        parameters = list(network.parameters())
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():  # SGD with momentum; torch.optim would import all of Dynamo
            for index, parameter in enumerate(parameters):
                parameter.sub_(velocities[index].mul_(0.9).add_(gradients[index]), alpha=0.1)
        return loss.detach()

    def at_rest(network):
        return network, [torch.zeros_like(each) for each in network.parameters()]

    reference, model = map(at_rest, twin_models(card))
    batch = [torch.randn(4, 16), torch.randn(4, 8)]
    on_card = [each.to(card.device) for each in batch]
    with card.forked(card.capture_stream):
        step(*model, *on_card)
    step(*reference, *batch)
    captured = card.capture(lambda: step(*model, *on_card))
    for _ in range(5):
        for static, fresh in zip(on_card, batch, strict=True):
            static.copy_(fresh.normal_())
        assert_close(captured.replay(), step(*reference, *batch), TOLERANCE, what="the loss")
    assert_same_parameters(model[0], reference[0], "data")


@pytest.mark.level("standard")
@pytest.mark.configurations("queue0-plain", "queue1-expandable")  # Dynamo is slow to import
def test_compile_with_the_graph_backend(card, monkeypatch):
    def function(x, weights):
        return torch.tanh(x @ weights) * 2 + x

    card.need("graphs", "float32 products")
    backend = f"{card.device.type}graphs"
    if backend not in torch.compiler.list_backends(exclude_tags=()):
        unsupported(f"torch.compile has no backend {backend!r}")
    graph_class = type(card.new_graph())
    replay, replays = graph_class.replay, []
    monkeypatch.setattr(graph_class, "replay", lambda graph: (replays.append(1), replay(graph)))
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    try:
        for _ in range(5):
            inputs = [torch.randn(8, 16), torch.randn(16, 16)]
            result = compiled(*(each.to(card.device) for each in inputs))
            assert_close(result, function(*inputs), TOLERANCE)
            # A replay's outputs are rebuilt, and once lacked what further operators need.
            assert_close(torch.zeros_like(result) + result, function(*inputs), TOLERANCE)
    except RuntimeError as error:
        if "No module named 'triton'" not in str(error):
            raise
        unsupported(f"this release's backend {backend!r} needs triton, which is not installed")
    finally:
        torch.compiler.reset()
    if not replays:
        fallback("the results were right, but no graph was replayed")
