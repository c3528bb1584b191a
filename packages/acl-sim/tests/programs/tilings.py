"""Tiles that fit the unified buffer, and tiles that do not, by hand and through both autotuners."""

import copy
import json
import os
from unittest import mock

import torch
import triton
import triton.language as tl
from triton.compiler.errors import MLIRCompilationError

from acl_sim.triton import tiling

COUNT = 65536
ones = torch.ones(COUNT, device="npu")
out = torch.empty_like(ones)


@triton.jit
def add(x, y, out, count, TILE: tl.constexpr):
    lanes = tl.program_id(0) * TILE + tl.arange(0, TILE)
    live = lanes < count
    tl.store(out + lanes, tl.load(x + lanes, live) + tl.load(y + lanes, live), live)


def launch(tile):
    try:
        add[(COUNT // tile,)](ones, ones, out, COUNT, TILE=tile)
    except MLIRCompilationError as error:
        return str(error)
    return out.sum().item()


def compile_with_oversized_tiling(keep_others):
    draw = tiling.draw

    def oversized_first(configs, lengths, name):
        order = draw(configs, lengths, name)
        oversized = copy.deepcopy(order[0])
        oversized.kwargs.update(X0BLOCK=COUNT, X0BLOCK_SUB=COUNT, compile_mode="simd")
        return [oversized, *order] if keep_others else [oversized]

    # Two operators, so that Inductor does not take the second kernel from its cache.
    function = torch.add if keep_others else torch.mul
    with mock.patch.object(tiling, "draw", oversized_first):
        try:
            return torch.compile(lambda x, y: function(x, y))(ones, ones.clone()).sum().item()
        except Exception as error:
            return str(error)


found = {"small": launch(1024), "large": launch(COUNT)}
with mock.patch.dict(os.environ, PATH=""):
    found["large_from_cache"] = launch(COUNT)
tuned = triton.autotune([triton.Config({"TILE": tile}) for tile in (COUNT, 1024)], key=[])(add)
tuned[lambda meta: (COUNT // meta["TILE"],)](ones, ones, out, COUNT)
found["autotuned_tile"] = tuned.best_config.kwargs["TILE"]
found["after_oversized_tilings"] = compile_with_oversized_tiling(keep_others=True)
found["only_oversized_tilings"] = compile_with_oversized_tiling(keep_others=False)
print(json.dumps(found))
