import torch
import torch_npu
from agreement import checking
from torch.utils._pytree import tree_leaves, tree_map_only

IS_950 = "950" in torch.npu.get_device_name()
FRACTAL_NZ = 29


def close(name, on_card, on_cpu, *arguments):
    """The CPU computes in float32, and its results are rounded once. Integers must be equal."""

    def widened(x):
        return x.to(torch.float32 if x.is_floating_point() else x.dtype, copy=True)

    with checking(name):
        results = tree_leaves(on_card(*tree_map_only(torch.Tensor, torch.Tensor.npu, arguments)))
        wanted = tree_leaves(on_cpu(*tree_map_only(torch.Tensor, widened, arguments)))
        for result, expected in zip(results, wanted, strict=True):
            torch.testing.assert_close(result.cpu(), expected.to(result.dtype))


def halves(*shape):
    return torch.randn(shape).half()


def int8s(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def int32s(*values):
    return torch.tensor(values, dtype=torch.int32)


def scales(*shape):
    return torch.rand(shape) / 100 + 0.005


def to_int8(x):
    return x.round().clamp(-128, 127)


def by_token(x, largest=127):
    scale = x.abs().amax(-1) / largest
    return (x / scale[..., None]).round(), scale


def normed(x, gamma, epsilon=1e-6):
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, epsilon)


def in_nz(weight):
    torch.npu.config.allow_internal_format = True
    cast = torch_npu.npu_format_cast(weight, FRACTAL_NZ)
    torch.npu.config.allow_internal_format = False
    assert torch_npu.get_npu_format(cast) == FRACTAL_NZ
    return cast


# How a weight can lie.
FORMATS = {"ND": torch.clone} if IS_950 else {"ND": torch.clone, "NZ": in_nz}
