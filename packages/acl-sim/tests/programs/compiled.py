"""Holds the aclop rows against the CPU, with `jit_compile=True`."""

import torch
from agreement import checking, problems, same, with_gradients
from opinfo import compare
from outcome import print_outcome

# Not all of OpInfo: in this mode torch_npu itself loops forever on a sample of `index_fill`.
OPINFOS = """
    abs acos acosh add addcdiv addcmul addmm all amax amin any arange argmax asin asinh atan atan2
    atanh bitwise_and bitwise_not bitwise_or bitwise_xor bmm cat ceil clamp cos cosh cumsum
    div.no_rounding_mode dot eq equal erf exp expm1 flip floor floor_divide fmod gather ge gt
    index_select isclose isfinite le lerp log log10 log1p log_softmax logical_and logical_not
    logical_or lt masked_fill max.reduction_with_dim maximum mean min.reduction_with_dim minimum mm
    mul ne neg nn.functional.conv2d nn.functional.relu nn.functional.silu ones_like pow reciprocal
    remainder repeat round round.decimals_3 rsqrt sigmoid sign sin sinh softmax sqrt square stack
    sub sum tan tanh tril triu trunc where zeros_like
"""
VIEWS = {
    "transposed": lambda x: x.transpose(0, 2),
    "narrowed": lambda x: x[1:, 1:3],
    "stepped": lambda x: x[:, ::2],
    "selected": lambda x: x[:, 1],
    "diagonal": lambda x: x[1:].diagonal(0, 1, 2),
}

torch.npu.set_compile_mode(jit_compile=True)
torch.manual_seed(0)
block = torch.randn(3, 4, 5)
for name, view in VIEWS.items():
    same(f"read {name}", lambda x, view=view: view(x).contiguous(), block)
    same(f"write {name}", lambda x, view=view: (view(x).copy_(view(x * 2)), x)[1], block)
same("broadcast", lambda x: x[0].expand(2, 4, 5).contiguous(), block)
same("hardtanh", torch.nn.functional.hardtanh, block)
places = torch.tensor([2, 0, 2])
same("index", lambda x, places: (x[places], x[:, places, places]), block, places)
same("put", lambda x, places: x.index_put_((places,), x[:1].clone(), True), block, places)
same("masks", lambda x: (x.masked_select(x > 0), (x > 0).nonzero()), block)
same("unique", lambda x: x.unique(True, True, True, 0), block[places])
same("cast", lambda x: (9 * x).int(), block)
same("gelu", with_gradients(torch.nn.functional.gelu), block)
for draw, mean, deviation in [(torch.randn, 0, 1), (torch.rand, 0.5, 12**-0.5)]:
    with checking(draw.__name__):
        first, second = (draw(20_000, device="npu").cpu() for _ in range(2))
        assert not torch.equal(first, second), "two draws are equal"
        assert abs(first.mean() - mean) < 0.03 > abs(first.std() - deviation)
print_outcome(problems | compare(OPINFOS.split().__contains__))
