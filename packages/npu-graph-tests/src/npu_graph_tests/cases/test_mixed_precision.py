"""Autocast and loss scaling over several steps, against plain PyTorch on the CPU."""

import pytest
import torch

from accel_testkit.tensors import TOLERANCES, assert_close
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
SCALING = {"init_scale": 1024.0, "growth_interval": 2}
SCALERS = {
    "vendors": lambda card: card.api.amp.GradScaler(**SCALING),
    "generic": lambda card: torch.amp.GradScaler(card.device.type, **SCALING),
}


@pytest.mark.parametrize("unscaled", ["by_step", "beforehand"])
@pytest.mark.parametrize("name", ["AdamW", "AdamW_fused", "NpuFusedSGD"])
@pytest.mark.parametrize("scaler", SCALERS)
def test_a_scaler_skips_an_overflow_and_adapts(card, scaler, name, unscaled):
    """`AdamW_fused` is the default of transformers' Trainer, which unscales in order to clip."""
    card.need("infinities")
    reference, model = twin_models(card)
    plain = OPTIMISERS[name].on_cpu(groups_of(reference))
    fused = OPTIMISERS[name].on_card(groups_of(model), card.device)

    def train(model, optimiser, scaler):
        scales = []
        for number, batch in enumerate(batches):
            optimiser.zero_grad(set_to_none=False)
            scaler.scale(loss_of(model, batch)).backward()
            if number == 2:
                model[2].weight.grad[-1, -1] = torch.inf
            if unscaled == "beforehand":
                scaler.unscale_(optimiser)
            scaler.step(optimiser)
            scaler.update()
            scales.append(scaler.get_scale())
        return scales

    batches = [draw_batch() for _ in range(6)]
    expected = train(reference, plain, torch.amp.GradScaler("cpu", **SCALING))
    scales = train(model, fused, SCALERS[scaler](card))
    is_finite = all(each.cpu().isfinite().all() for each in model.parameters())
    assert is_finite, "the step with an overflow was not skipped"
    assert scales == expected, f"the scale went {scales}, not {expected}"
    assert_same_parameters(model, reference)


@pytest.mark.parametrize("captured", [False, True], ids=["eager", "captured"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["float16", "bfloat16"])
def test_steps_under_autocast(card, dtype, captured):
    """Each step must cast the weights anew, though autocast keeps its casts for a while."""

    def step(model, batch):
        with torch.autocast(batch.device.type, dtype, cache_enabled=not captured):
            output = model(batch[:, :16])
            loss = loss_of(model, batch)
        gradients = torch.autograd.grad(loss, [*model.parameters()])
        for weight, gradient in zip(model.parameters(), gradients, strict=True):
            weight.data.sub_(gradient, alpha=0.5)
        return output.detach()

    reference, model = twin_models(card)
    static = (batch := draw_batch()).to(card.device)
    with card.forked(card.capture_stream):
        step(model, static)
    card.join(card.capture_stream)
    step(reference, batch)
    graph = card.capture(lambda: step(model, static)) if captured else None
    for number in range(4):
        static.copy_(batch := draw_batch())
        output = graph.replay() if graph else step(model, static)
        assert_close(output, step(reference, batch), what=f"the output of step {number}")
    assert_same_parameters(model, reference, tolerance=TOLERANCES[dtype])
