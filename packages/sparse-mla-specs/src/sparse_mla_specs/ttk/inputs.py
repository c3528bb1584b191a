"""The main operator's `customize_inputs` hooks."""

from __future__ import annotations

from typing import Any

from sparse_mla_specs.generation.inputs import fill_inputs, generator
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.validation import check_structure
from sparse_mla_specs.ttk.arguments import split_aclnn, split_torch
from sparse_mla_specs.ttk.attributes import check_stated_mode, given_ranges, read_recipe


def customize_inputs(q: Any, **keywords: Any) -> None:
    _fill(*split_torch(q, keywords))


def aclnn_customize_inputs(*positional: Any, **keywords: Any) -> None:
    _fill(*split_aclnn(positional, keywords))


def _fill(arguments: dict[str, Any], extras: dict[str, Any]) -> None:
    call = Call(**arguments)
    check_structure(call)
    check_stated_mode(call, extras)
    recipe = read_recipe(extras, given_ranges(extras.get("input_ranges")))
    fill_inputs(call, recipe, generator(str(extras.get("testcase_name")), recipe.seed))
