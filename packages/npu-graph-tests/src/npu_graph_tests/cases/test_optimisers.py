"""Fused optimisers over several steps, against plain PyTorch on the CPU."""

import copy

import pytest
import torch

from npu_graph_tests.optimisers import OPTIMISERS
from npu_graph_tests.twins import (
    assert_same_parameters,
    draw_batch,
    groups_of,
    loss_of,
    twin_models,
)

# torch.optim imports Dynamo, which is slow, and which this configuration needs anyway.
pytestmark = [pytest.mark.level("standard"), pytest.mark.configurations("queue1-expandable")]
STEPS = 4


class Pair:
    """The reference, and then the card's."""

    def __init__(self, card, name, **options):
        self.models = twin_models(card)
        reference, model = map(groups_of, self.models)
        optimiser = OPTIMISERS[name]
        self.optimisers = (
            optimiser.on_cpu(reference),
            optimiser.on_card(model, card.device, **options),
        )

    def train(self, step, steps=STEPS):
        for _ in range(steps):
            batch = draw_batch()
            for model, optimiser in zip(self.models, self.optimisers, strict=True):
                step(model, optimiser, batch)

    def check(self):
        assert_same_parameters(self.models[1], self.models[0])


def plain_step(model, optimiser, batch):
    optimiser.zero_grad(set_to_none=False)
    loss_of(model, batch).backward()
    optimiser.step()


@pytest.mark.parametrize("name", OPTIMISERS)
def test_steps_with_a_falling_rate(card, name):
    def step(model, optimiser, batch):
        plain_step(model, optimiser, batch)
        for group in optimiser.param_groups:
            group["lr"] *= 0.8

    pair = Pair(card, name)
    pair.train(step)
    pair.check()


@pytest.mark.parametrize("name", ["AdamW_fused", "NpuFusedAdamW", "NpuFusedSGD"])
def test_the_model_clears_its_own_gradients(card, name):
    """As under transformers' Trainer. The next backward pass then makes new tensors."""

    def step(model, optimiser, batch):
        loss_of(model, batch).backward()
        optimiser.step()
        model.zero_grad()

    pair = Pair(card, name)
    pair.train(step)
    pair.check()


@pytest.mark.parametrize("name", ["AdamW_fused", "NpuFusedSGD"])
def test_accumulated_and_clipped_gradients(card, name):
    def step(model, optimiser, batch):
        optimiser.zero_grad(set_to_none=False)
        for half in batch.chunk(2):
            loss_of(model, half).backward()
        if hasattr(optimiser, "clip_grad_norm_fused_"):
            optimiser.clip_grad_norm_fused_(0.5)
        else:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()

    pair = Pair(card, name)
    pair.train(step)
    pair.check()


@pytest.mark.parametrize("into", ["a_new_optimiser", "the_running_optimiser"])
@pytest.mark.parametrize("name", ["AdamW_fused", "NpuFusedAdamW"])
def test_a_checkpoint_is_loaded(card, name, into):
    """A job that resumes has a new optimiser. One that rolls back a bad step keeps its own."""
    pair = Pair(card, name)
    pair.train(plain_step)
    saved = [copy.deepcopy(each.state_dict()) for each in pair.optimisers]
    pair.train(plain_step, 2)
    if into == "a_new_optimiser":
        model = copy.deepcopy(pair.models[0]).to(card.device)
        pair.models = pair.models[0], model
        pair.optimisers = (
            pair.optimisers[0],
            OPTIMISERS[name].on_card(groups_of(model), card.device),
        )
    for optimiser, state in zip(pair.optimisers, saved, strict=True):
        optimiser.load_state_dict(state)
    pair.train(plain_step)
    pair.check()


@pytest.mark.parametrize("name", ["AdamW", "SGD", "NpuFusedSGD", "NpuFusedAdamW"])
def test_a_captured_step(card, name):
    """One that counts its steps on the host must refuse the capture, as torch's own do."""
    card.need("graphs", "capture")
    pair = Pair(card, name, **({"capturable": True} if name == "AdamW" else {}))
    with card.forked(card.capture_stream):
        pair.train(plain_step, 2)
    card.join(card.capture_stream)
    (reference, model), (plain, fused) = pair.models, pair.optimisers
    static = draw_batch().to(card.device)
    try:
        captured = card.capture(lambda: plain_step(model, fused, static))
    except RuntimeError as error:
        if name == "NpuFusedAdamW" and "capturable" in str(error):
            return
        raise
    for _ in range(STEPS):
        static.copy_(batch := draw_batch())
        captured.replay()
        plain_step(reference, plain, batch)
    pair.check()
