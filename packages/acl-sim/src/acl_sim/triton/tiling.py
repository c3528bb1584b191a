"""Stands in for the clock of torch_npu's autotuner.

torch_npu proposes many tilings for a kernel, and keeps the fastest. Any of them may win on a card,
and simulated times mean nothing, so the seed draws one. With `--real-compiler` it draws again until
the compiler accepts one.
"""

from __future__ import annotations

import copy
import functools
import math
import os
import random
from collections.abc import Mapping, Sequence
from typing import Any

from triton.compiler.errors import MLIRCompilationError

from acl_sim.triton import real_compiler

# The interpreter's time goes by tiles, whatever their size.
AFFORDABLE_TILES = 32


def count_tiles(blocks: Mapping[str, Any], lengths: Mapping[str, int]) -> int:
    tiles = 1
    for axis, length in lengths.items():
        per_program = blocks.get(f"{axis.upper()}BLOCK", length) or 1
        per_tile = blocks.get(f"{axis.upper()}BLOCK_SUB", 1)
        tiles *= math.ceil(length / per_program) * math.ceil(per_program / per_tile)
    return tiles


def draw(configs: Sequence[Any], lengths: object, name: str) -> list[Any]:
    """All of them, in the order in which they would win."""
    sizes = lengths if isinstance(lengths, Mapping) else {}
    tiles = [count_tiles(config.kwargs, sizes) for config in configs]
    limit = max(AFFORDABLE_TILES, 2 * min(tiles))
    affordable = [place for place, count in enumerate(tiles) if count <= limit]
    generator = random.Random(f"{os.environ.get('ACL_SIM_SEED', '0')} {name} {sizes}")
    order = []
    while affordable:
        order.append(affordable.pop(generator.randrange(len(affordable))))
    slow = [place for place, count in enumerate(tiles) if count > limit]
    return [configs[place] for place in [*order, *sorted(slow, key=tiles.__getitem__)]]


def _first_that_compiles(autotuner: Any, configs: Sequence[Any]) -> Any:
    """If none does, the autotuner meets the last refusal again, and reports it."""
    for config in configs:
        try:
            autotuner._precompile_config(config)
        except MLIRCompilationError:
            continue
        except Exception:  # it is not this tiling's, and the autotuner will meet it again
            return config
        return config
    return configs[-1]


def install(heuristics: Any) -> None:
    autotune = heuristics.cached_autotune

    @functools.wraps(autotune)
    def with_one_config(size_hints: Any, configs: Sequence[Any], *rest: Any, **named: Any) -> Any:
        meta, lengths = named.get("inductor_meta") or {}, size_hints
        if isinstance(size_hints, list):  # older releases name the axes apart
            lengths = dict(zip(meta.get("axis_names", ()), size_hints, strict=False))
        order = draw(configs, lengths, meta.get("kernel_name", ""))

        def make_autotuner(kernel: Any) -> Any:
            winner = order[0]
            if real_compiler.is_enabled():
                # Making an autotuner takes entries out of its arguments.
                trial = autotune(size_hints, [winner], *copy.deepcopy(rest), **copy.deepcopy(named))
                winner = _first_that_compiles(trial(kernel), order)
            return autotune(size_hints, [winner], *rest, **named)(kernel)

        return make_autotuner

    heuristics.cached_autotune = with_one_config
