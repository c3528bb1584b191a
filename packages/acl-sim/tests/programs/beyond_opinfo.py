"""Tests the operators that OpInfo cannot: lists, random numbers, and torch_npu's own."""

import contextlib
import copy
import functools
import itertools
import warnings

import torch
import torch_npu
from agreement import agree, checking, problems, same, with_gradients
from attention import check_inference_attention, check_training_attention
from outcome import print_outcome
from serving import check_serving
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

SIZE = 20_000
SHAPES = [(3, 5), (7,), (2, 2, 2)]


def check_lists():
    x, y, z = ([torch.rand(shape) * 0.8 + 0.1 for shape in SHAPES] for _ in range(3))
    scalars = [0.5, 2.0, 3.0]
    forms = [(x,), (x, y), (x, 1.5), (1.5, x), (x, scalars), (x, y, z), (x, y, 0.3), (x, y, z, 2.0)]
    forms += [(x, y, z, scalars), (x, 2)]
    for name, form in itertools.product(dir(torch), forms):
        if name.startswith("_foreach_") and name not in ("_foreach_lgamma", "_foreach_lgamma_"):

            def call(*arguments, name=name):
                return getattr(torch, name)(*arguments), arguments

            with contextlib.suppress(TypeError, RuntimeError):  # not one of its forms
                call(*tree_map_only(torch.Tensor, torch.clone, form))
                same(f"{name} with {len(form)} arguments", call, *form)


def check_optimiser_steps():
    def fused(weights, gradients, kind=torch.optim.AdamW, **options):
        optimiser = kind([weights], lr=0.1, fused=True, **options)
        for gradient in gradients:
            weights.grad = gradient
            optimiser.step()
        return weights

    def unscale(gradients, found, factor):
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, factor)
        return gradients[0], found

    steps = [torch.randn(9) * scale for scale in (3, 1, 0.1)]
    same("fused AdamW", fused, torch.randn(9), steps)
    same("fused AMSGrad", lambda *x: fused(*x, amsgrad=True, maximize=True), torch.randn(9), steps)
    sgd = functools.partial(fused, kind=torch.optim.SGD, momentum=0.9, weight_decay=0.1)
    same("fused SGD", sgd, torch.randn(9), steps)
    for last in (1.0, torch.inf):
        gradients = [torch.randn(5), torch.tensor([last])]
        state = (
            torch.tensor([8.0]),
            torch.tensor([1], dtype=torch.int32),
            torch.tensor([last > 1.0]).float(),
        )
        same(f"rescale {last}", lambda *x: (torch._amp_update_scale_(*x, 2.0, 0.5, 2), x), *state)
        same(f"unscale {last}", unscale, gradients, torch.zeros(1), torch.tensor([0.5]))


def check_fused_operators():
    def rms_norm(x, gamma):
        return functional.rms_norm(x, gamma.shape, gamma, 1e-6)

    def rotate(x, cos, sin):
        return x * cos + torch.cat([-x[..., 4:], x[..., :4]], -1) * sin

    x, y, gamma = torch.randn(2, 3, 4, 8), torch.randn(2, 3, 4, 8), torch.randn(8)
    npu_rms_norm = with_gradients(lambda *x: torch_npu.npu_rms_norm(*x)[0])
    agree("rms_norm", npu_rms_norm, with_gradients(rms_norm), x, gamma)
    agree(
        "add_rms_norm",
        lambda *x: torch_npu.npu_add_rms_norm(*x)[::2],
        lambda x, y, gamma: (rms_norm(x + y, gamma), x + y),
        *(x, y, gamma),
    )
    agree(
        "gemma_rms_norm",
        lambda *x: torch_npu.npu_gemma_rms_norm(*x, 1e-6)[0],
        lambda x, gamma: rms_norm(x, gamma + 1),
        *(x, gamma),
    )
    agree("gelu_mul", torch_npu.npu_gelu_mul, lambda x: functional.gelu(x[..., :4]) * x[..., 4:], x)
    for left, form in itertools.product([False, True], ["none", "tanh"]):

        def fused(x, left=left, form=form):
            return torch_npu.npu_geglu(x, 2, int(form == "tanh"), left)[0]

        def geglu(x, left=left, form=form):
            value, gate = x.chunk(2, 2)[:: -1 if left else 1]
            return value * functional.gelu(gate, approximate=form)

        agree(f"geglu {left} {form}", with_gradients(fused), with_gradients(geglu), x)
    for name, plain, arguments in [
        ("npu_swiglu", lambda x: functional.silu(x[..., :4]) * x[..., 4:], [x]),
        ("npu_fast_gelu", lambda x: x / (1 + torch.exp(-1.702 * x)), [x]),
        ("npu_rotary_mul", rotate, [x, y[:1].cos(), y[:1].sin()]),
    ]:
        agree(name, with_gradients(getattr(torch_npu, name)), with_gradients(plain), *arguments)
    agree(
        "scatter_nd_update",
        torch_npu.npu_scatter_nd_update_,
        lambda x, places, values: x.index_put_(places.unbind(1), values),
        *(x, torch.tensor([[1, 2], [0, 1]]), y[0, :2]),
    )


def check_recurrent_networks():
    def run(network, x, *state):
        network = copy.deepcopy(network).to(x.device)
        y, last = network(x, state if len(state) == 2 else state[0])
        inputs = [x, *state, *network.parameters()]
        loss = sum((part * part).sum() for part in tree_leaves([y, last]))
        return y, last, torch.autograd.grad(loss, inputs)

    # torch_npu has aclnn run an LSTM of four parameters, and aclop any other.
    for kind, options in itertools.product(
        [torch.nn.LSTM, torch.nn.GRU],
        [
            {},
            {"batch_first": True, "bidirectional": True, "bias": False},
            {"num_layers": 2, "bias": False},
            {"num_layers": 2, "bidirectional": True},
        ],
    ):
        network = kind(4, 5, **options)
        x = torch.randn((2, 3, 4) if network.batch_first else (3, 2, 4), requires_grad=True)
        shape = (network.num_layers * (1 + network.bidirectional), 2, 5)
        state = [torch.randn(shape, requires_grad=True) for _ in range(1 + (kind is torch.nn.LSTM))]
        same(str(network), run, network, x, *state)
        with torch.no_grad():
            same(f"{network}, evaluating", lambda net, x: net.to(x.device)(x), network.eval(), x)


# Each takes a tensor of ones.
DRAWS = {
    "normal": lambda ones: ones.normal_(2, 3),
    "normal of floats": lambda ones: torch.normal(2.0, 3.0, ones.shape, device=ones.device),
    "normal of a mean": lambda ones: torch.normal(ones, 3.0),
    "normal of a deviation": lambda ones: torch.normal(2.0, ones),
    "normal of tensors": lambda ones: torch.normal(ones, 2 * ones),
    "uniform": lambda ones: ones.uniform_(-1, 3),
    "integers": lambda ones: ones.random_(-3, 9),
    "integers of a type": lambda ones: ones.to(torch.uint8).random_(),
    "bernoulli": lambda ones: ones.bernoulli_(0.2),
    "bernoulli of a tensor": lambda ones: torch.bernoulli(ones * 0.7),
    "exponential": lambda ones: ones.exponential_(2.0),
    "dropout": lambda ones: functional.dropout(ones, 0.25),
    "permutation": lambda ones: torch.randperm(len(ones), device=ones.device),
    "multinomial": lambda ones: torch.multinomial(ones[:4].cumsum(0), len(ones), True),
    "multinomial once": lambda ones: torch.multinomial(ones.view(-1, 4).cumsum(1), 1),
}
IN_GRAPHS = ["normal", "uniform", "integers", "integers of a type", "exponential", "dropout"]


def largest_gap(left, right):
    """Between the two samples' distribution functions."""
    left, right = (x.flatten().double().sort().values for x in (left, right))
    points = torch.cat([left, right])
    shares = [torch.searchsorted(x, points, right=True) / len(x) for x in (left, right)]
    return (shares[0] - shares[1]).abs().max()


def check_random_numbers():
    for name, draw in DRAWS.items():
        with checking(name):
            torch.manual_seed(1)
            first, second = (draw(torch.ones(SIZE, device="npu")).cpu() for _ in range(2))
            assert not torch.equal(first, second), "two draws are equal"
            assert largest_gap(first, draw(torch.ones(SIZE))) < 0.04, "the distributions differ"
            if name in [*IN_GRAPHS, "multinomial"]:
                with torch.npu.graph(graph := torch.npu.NPUGraph()):
                    captured = draw(torch.ones(SIZE, device="npu"))
                torch.manual_seed(1)
                graph.replay()
                assert torch.equal(captured.cpu(), first), "a replay differs from eager"
    for dtype in (torch.float16, torch.bfloat16):
        with checking(f"whole numbers that {dtype} rounds"):
            drawn = torch.empty(SIZE, dtype=dtype, device="npu").random_(-4099, 4096).cpu().double()
            assert -4099 <= drawn.min() < -4000
            assert 4000 < drawn.max() < 4096
    with checking("dropout's gradient"):
        ones = torch.ones(100, device="npu", requires_grad=True)
        dropped = functional.dropout(ones, 0.25)
        torch.testing.assert_close(torch.autograd.grad(dropped.sum(), ones)[0], dropped)


def check_int32_targets():
    """A card takes them, and the CPU does not."""
    losses = {
        "nll_loss": (with_gradients(functional.nll_loss), (5, 4), (5,)),
        "nll_loss2d": (with_gradients(functional.nll_loss), (2, 4, 3, 3), (2, 3, 3)),
        "multilabel_margin_loss": (functional.multilabel_margin_loss, (5, 4), (5, 4)),
    }
    for name, (loss, shape, target_shape) in losses.items():
        arguments = torch.randn(shape), torch.randint(4, target_shape)
        agree(f"{name} with int32", lambda x, y, loss=loss: loss(x, y.int()), loss, *arguments)


def check_rare_forms():
    x, y = torch.randn(3, 4), torch.randn(3, 4)
    numbers = torch.randint(1, 9, (3, 4))
    comparisons = ["eq", "ne", "lt", "le", "gt", "ge"]
    for name in [*comparisons, "fmod", "remainder", "floor_divide", "bitwise_and", "bitwise_or"]:
        same(f"{name} with a scalar", lambda x, name=name: getattr(x, name)(3), numbers)
        same(f"{name}_ with a scalar", lambda x, name=name: getattr(x, f"{name}_")(3), numbers)
    forms = {
        "xor": lambda n: (n ^ 5, n.bitwise_xor_(6)),
        "shift": lambda n: n << 2,
        "scalar first": lambda n: (
            torch.add(torch.tensor(2), n, alpha=3),
            2**n,
            torch.remainder(20, n),
        ),
        "rounded division": lambda n: (
            n.div(2, rounding_mode="floor"),
            n.div_(3, rounding_mode="trunc"),
        ),
        "membership": lambda n: (torch.isin(n, 3), torch.isin(3, n)),
        "search": lambda n: torch.searchsorted(n.flatten().sort().values, 4),
        "repeat": lambda n: (n.repeat_interleave(n.flatten()), torch.repeat_interleave(n[0])),
        "places": lambda n: torch.where(n > 4),
    }
    for name, form in forms.items():
        same(name, form, numbers)
    same("xlogy", lambda x: (torch.xlogy(2, x), torch.xlogy(x, 2), x.xlogy_(3)), x.abs())
    same("clamp", lambda x: (x.clamp_min(0.1), x.clamp_max(0.2), x.clamp_max_(0.3)), x)
    same("subtract", lambda x: (x - 2, 2 - x, x.sub_(3), x.div_(2), x.pow_(2)), x)
    same("scalar plus tensor", lambda x: torch.add(torch.tensor(2.0), x, alpha=3, out=x * 0), x)
    if "950" not in torch.npu.get_device_name():
        same("norm in float64", lambda x: torch.linalg.vector_norm(x, dtype=torch.float64), x)
    same("layer norm", lambda x: functional.layer_norm(x, [4]), x)
    same("activations", lambda x: functional.hardtanh_(functional.hardswish(x, inplace=True)), x)
    same("range", lambda x: torch.range(1, 4, 0.5, device=x.device), x)
    same("diagonal", lambda x: x.fill_diagonal_(7), x)
    same("square", lambda x: (x[:, 1:].inverse(), x[:, 1:].slogdet()), x)
    same("margin", lambda x, y: torch.ops.aten.soft_margin_loss_backward(x, x, y.sign(), 0), x, y)
    same("hardswish", torch.ops.aten.hardswish_backward, x, y)
    same("factors", lambda x: torch._foreach_addcmul([x], [x], [x], torch.tensor([2.0])), x)
    same("divisors", lambda x: torch._foreach_addcdiv([x], [x], [x], torch.tensor([2.0])), x)
    agree("cast", lambda x: torch_npu.npu_dtype_cast(x, torch.int32), torch.Tensor.int, 9 * x)
    agree("sleep", lambda x: (torch.npu._sleep(1000), x)[1], torch.clone, x)

    def coalesced(indices, values):
        sparse = torch.sparse_coo_tensor(indices, values, (2, 2, 4)).coalesce()
        return sparse.indices(), sparse.values()

    same("coalesce", coalesced, torch.tensor([[1, 0, 1], [0, 1, 0]]), x)
    same("lerp", lambda x, y: x.lerp_(y, 0.3), x, y)
    same("index_fill_", lambda x, index: x.index_fill_(1, index, 7), x, torch.tensor([0, 1]))
    wide = torch.randn(1, 33 * 2000)  # torch_npu fuses only many parts of long rows
    same(
        "split",
        lambda x, parts: (torch.split_with_sizes_copy(x, [2000] * 33, 1, out=parts), parts),
        *(wide, list(torch.zeros(33, 1, 2000))),
    )
    same("grid", lambda x: functional.affine_grid(x.view(2, 2, 3), [2, 1, 3, 4], False), x)
    smooth = functools.partial(functional.interpolate, size=2, mode="bicubic", antialias=True)
    same("plain division", lambda x: torch.div(x, -4.5, rounding_mode=None), x)
    same("antialiasing", with_gradients(smooth), x[None, None])
    same("pooling", with_gradients(lambda x: functional.max_pool2d(x, 2)), torch.randn(1, 2, 6, 6))


warnings.simplefilter("ignore")
torch.manual_seed(0)
check_lists()
check_optimiser_steps()
check_fused_operators()
check_training_attention()
check_inference_attention()
check_recurrent_networks()
check_int32_targets()
check_rare_forms()
check_random_numbers()
check_serving()
print_outcome(problems)
