"""The `compare` hook."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from sparse_mla_specs.errors import ArgumentError, require
from sparse_mla_specs.generation.relations import differing_samples, related_samples
from sparse_mla_specs.judging.comparison import compare as compare_call
from sparse_mla_specs.judging.comparison import locate_worst
from sparse_mla_specs.judging.criteria import CRITERIA, Comparison, as_tensor
from sparse_mla_specs.judging.strict import why_inconclusive
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.signature import TENSORS
from sparse_mla_specs.ttk.arguments import split_torch
from sparse_mla_specs.ttk.attributes import torch_names
from sparse_mla_specs.ttk.golden import golden as golden_hook

Result = dict[str, Any]
_SUPPRESSED: Result = {"pass": True, "precision": "SUPPRESSED"}


def compare(*arrays: Any, compare_context: Any = None, **keywords: Any) -> list[Result]:
    """Take the outputs and then their goldens. The case's `criterion` attribute picks the test.

    The default does not depend on the kernel's tiles. It needs the inputs, so without them it is
    "guarded".
    """
    if not arrays or len(arrays) % 2:
        return [
            _failure("INVALID", f"expected outputs and their goldens, got {len(arrays)} arrays")
        ]
    outputs, goldens = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    attributes = torch_names(getattr(compare_context, "attributes", None) or {})
    arguments = _arguments(compare_context, attributes)
    criterion = attributes.get("criterion", "strict" if arguments else "guarded")
    try:
        names = ("strict", *CRITERIA)
        require(criterion in names, "criterion", f"must be one of {names}, got {criterion!r}")
        groups = related_samples(keywords)
        if groups or criterion == "strict":
            require(arguments, "compare_context", "must hold the input tensors for this case")
        if criterion == "strict":
            lenient = attributes.get("lenient_indices", False)
            pair = (*_shaped_like(outputs, goldens), None)[:2]
            comparison = compare_call(pair, arguments, lenient_indices=lenient)
            results = [as_result(comparison)]
            # TTK wants a result for each output, and the strict one covers both.
            results += [_SUPPRESSED if lse is None else results[0] for lse in goldens[1:]]
        else:
            goldens = tuple(_rounded(goldens, arguments, attributes | keywords))
            pairs = zip(outputs, goldens, strict=True)
            results = [_compare_output(*pair, criterion, arguments) for pair in pairs]
        if groups and outputs[0] is not None:
            differing = differing_samples(Call(**arguments), outputs[0], groups)
            results.append(as_result(Comparison(not differing, differing or "")))
    except ArgumentError as error:
        return [_failure("INVALID", str(error))]
    return results


def _arguments(context: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    tensors = getattr(context, "input_tensors", None)
    if tensors is None or len(tensors) < len(TENSORS):
        return {}
    inputs = dict(zip(TENSORS, tensors, strict=False)) | {"metadata": None}
    return split_torch(inputs["q"], attributes | inputs)[0]


def _rounded(
    goldens: Sequence[Any], arguments: dict[str, Any], extras: dict[str, Any]
) -> Sequence[Any]:
    """These criteria need the kernel's rounding, which the golden of widened inputs lacks."""
    if not arguments or goldens[0] is None or as_tensor(goldens[0]).dtype == arguments["q"].dtype:
        return goldens
    return golden_hook(**extras | arguments)[: len(goldens)]


def _shaped_like(outputs: Sequence[Any], goldens: Sequence[Any]) -> Iterator[Any]:
    """TTK may hand an output over flattened."""
    for output, golden in zip(outputs, goldens, strict=True):
        if output is None or golden is None or math.prod(output.shape) != math.prod(golden.shape):
            yield output
        else:
            yield output.reshape(tuple(golden.shape))


def _compare_output(output: Any, golden: Any, criterion: str, arguments: dict[str, Any]) -> Result:
    if golden is None:
        return _SUPPRESSED
    if output is None:
        return _failure("NO_OUTPUT", "the operator returned no such output")
    got, want = as_tensor(output).cpu(), as_tensor(golden).cpu()
    comparison = CRITERIA[criterion](got, want)
    if not comparison and arguments and got.numel() == want.numel():
        got = got.reshape(want.shape)
        comparison = locate_worst(comparison, got, want, Call(**arguments), criterion)
    return as_result(comparison)


def as_result(comparison: Comparison) -> Result:
    precision = comparison.metrics.get("percent_close", "PASS" if comparison else "FAIL")
    if comparison and why_inconclusive(comparison):
        precision = "INCONCLUSIVE"  # TTK has no verdict between a pass and a failure.
    if comparison:
        return {"pass": True, "precision": precision}
    return _failure(precision, comparison.summary)


def _failure(precision: float | str, reason: str) -> Result:
    return {"pass": False, "precision": precision, "error_info": reason}
