"""Stands in for the clock of torch_npu's autotuner.

torch_npu proposes many tilings for a kernel, and keeps the fastest. Any of them may win on a card,
and simulated times mean nothing, so the seed draws one.
"""

from __future__ import annotations

import functools
import math
import os
import random
from collections.abc import Mapping, Sequence
from typing import Any

# The interpreter's time goes by tiles, whatever their size.
AFFORDABLE_TILES = 32


def count_tiles(blocks: Mapping[str, Any], lengths: Mapping[str, int]) -> int:
    tiles = 1
    for axis, length in lengths.items():
        per_program = blocks.get(f"{axis.upper()}BLOCK", length) or 1
        per_tile = blocks.get(f"{axis.upper()}BLOCK_SUB", 1)
        tiles *= math.ceil(length / per_program) * math.ceil(per_program / per_tile)
    return tiles


def draw(configs: Sequence[Any], lengths: object, name: str) -> Any:
    lengths = lengths if isinstance(lengths, Mapping) else {}
    tiles = [count_tiles(config.kwargs, lengths) for config in configs]
    limit = max(AFFORDABLE_TILES, 2 * min(tiles))
    affordable = [config for config, count in zip(configs, tiles, strict=True) if count <= limit]
    seed = os.environ.get("ACL_SIM_SEED", "0")
    return random.Random(f"{seed} {name} {lengths}").choice(affordable)


def install(heuristics: Any) -> None:
    autotune = heuristics.cached_autotune

    @functools.wraps(autotune)
    def with_one_config(size_hints: Any, configs: Sequence[Any], *rest: Any, **named: Any) -> Any:
        name = (named.get("inductor_meta") or {}).get("kernel_name", "")
        return autotune(size_hints, [draw(configs, size_hints, name)], *rest, **named)

    heuristics.cached_autotune = with_one_config
