"""The main operator's `customize_inputs` hooks."""

from __future__ import annotations

from typing import Any

from sparse_mla_specs.generation.inputs import Recipe, fill_inputs, generator
from sparse_mla_specs.generation.relations import related_samples
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.validation import check_structure
from sparse_mla_specs.ttk.arguments import split_aclnn, split_torch
from sparse_mla_specs.ttk.attributes import check_stated_mode, given_ranges, given_values


def customize_inputs(q: Any, **keywords: Any) -> None:
    _fill(*split_torch(q, keywords))


def aclnn_customize_inputs(*positional: Any, **keywords: Any) -> None:
    _fill(*split_aclnn(positional, keywords))


def _fill(arguments: dict[str, Any], extras: dict[str, Any]) -> None:
    call = Call(**arguments)
    check_structure(call)
    check_stated_mode(call, extras)
    ranges = given_ranges(extras.get("input_ranges"))
    recipe = Recipe(given_values(extras), ranges, related=related_samples(extras))
    fill_inputs(call, recipe, generator(str(extras.get("testcase_name")), extras.get("seed", 0)))
