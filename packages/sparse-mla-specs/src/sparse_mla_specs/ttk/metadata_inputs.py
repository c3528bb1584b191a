"""The metadata operator's `customize_inputs` hook."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from sparse_mla_specs.generation.inputs import generator
from sparse_mla_specs.generation.lengths import fill_lengths
from sparse_mla_specs.spec.call import MetadataCall
from sparse_mla_specs.spec.geometry import Geometry
from sparse_mla_specs.ttk.arguments import plain
from sparse_mla_specs.ttk.attributes import given_values

_PARAMETERS = [field.name for field in fields(MetadataCall)]
# How long drawn sequences may be where the case states no maximum.
_UNSTATED_MAXIMA = {"q": 4, "ori_kv": 1025, "cmp_kv": 1025}


def customize_inputs(num_heads_q: int, num_heads_kv: int, head_dim: int, **keywords: Any) -> None:
    own = {name: plain(value) for name, value in keywords.items() if name in _PARAMETERS}
    call = MetadataCall.given(
        num_heads_q=num_heads_q, num_heads_kv=num_heads_kv, head_dim=head_dim, **own
    )
    values = given_values({key: value for key, value in keywords.items() if key not in own})
    maxima: dict[str, Any] = {
        f"max_seqlen_{operand}": longest
        for operand, longest in _UNSTATED_MAXIMA.items()
        if not getattr(call, f"max_seqlen_{operand}") and f"seqused_{operand}" not in values
    }
    rng = generator(str(keywords.get("testcase_name")), keywords.get("seed", 0))
    fill_lengths(replace(call, **maxima), values, rng, totals={})
    Geometry(call)  # Checks the values that the case gave.
