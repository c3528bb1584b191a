"""Runs PyTorch's OpInfo samples on the card and on the CPU, and prints the outcome as JSON.

No operator is named here, so a new row of the table is tested as soon as a sample reaches it.
"""

import itertools
import re
import sys
import warnings

import torch
from outcome import comparisons, print_outcome, refusals, rows_called
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES = {torch.float32: 12, torch.int64: 3, torch.bfloat16: 2}
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 5e-2}
# Their results are random, or uninitialised.
UNREPEATABLE = re.compile(
    r"empty|rand|normal$|normal\.|uniform|bernoulli|multinomial|dropout|rrelu|cauchy|exponential"
    r"|geometric|fractional|lowrank|resize|multi_head"
)


def call(function, sample, device, with_gradients):
    def place(tensor):
        copy = tensor.detach().to(device, copy=True)
        return copy.requires_grad_(with_gradients and copy.is_floating_point())

    first, others, keywords = tree_map_only(
        torch.Tensor, place, (sample.input, sample.args, sample.kwargs)
    )
    if "device" in keywords:
        keywords["device"] = device
    results = tree_leaves(function(first, *others, **keywords))
    inputs = [x for x in tree_leaves((first, others)) if getattr(x, "requires_grad", False)]
    outputs = [x for x in results if getattr(x, "requires_grad", False) and not x.is_complex()]
    if inputs and outputs:
        slopes = [torch.linspace(-1, 2, x.numel()).reshape(x.shape).to(x) for x in outputs]
        results += torch.autograd.grad(outputs, inputs, slopes, allow_unused=True)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), results)


def disagreement(name, function, sample, dtype, with_gradients):
    try:
        expected = call(function, sample, "cpu", with_gradients)
    except Exception:
        return None
    if any(getattr(x, "dtype", None) == torch.float64 for x in expected):
        return None  # torch_npu narrows it to float32
    label = f"{name} {str(dtype).removeprefix('torch.')}"
    rows_called()
    try:
        actual = call(function, sample, "npu", with_gradients)
    except Exception as error:
        if "on the card" in str(error):
            return "failed: " + str(error).partition("acl-sim: ")[2]
        refusals.add(f"{label}: {refuser(str(error))}")
        return None
    comparisons.update(rows_called())
    problem = difference(actual, expected, dtype)
    if problem and dtype == torch.bfloat16:
        # A card accumulates in float32, which some of the CPU's half-precision kernels do not.
        wide = sample.transform(lambda x: x.float() if getattr(x, "dtype", None) == dtype else x)
        problem = difference(actual, call(function, wide, "cpu", with_gradients), dtype)
    if problem:
        return problem
    for result, wanted in zip(actual, expected, strict=True):
        if torch.is_tensor(wanted) and result.dtype != wanted.dtype:
            refusals.add(f"{label}: gives {result.dtype} for {wanted.dtype}")
    return None


def difference(actual, expected, dtype):
    tolerance = TOLERANCES.get(dtype, 1e-4)
    try:
        torch.testing.assert_close(
            actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True, check_dtype=False
        )
    except (AssertionError, TypeError) as error:
        return f"wrong: {error}"
    return None


def refuser(message):
    if refused := re.search(
        r"a card refuses (\w+): (?:the \w+ of |axis \d of |the )?(\w+)", message
    ):
        return f"a card refuses {refused[2]} of {refused[1]}"
    if absent := re.search(
        r"acl-sim: (?:the compiled \(aclop\) operator )?(\w+).* is not modelled", message
    ):
        return f"{absent[1]} is not modelled"
    if absent := re.search(r"(acl\w+) or \1GetWorkspaceSize not", message):
        return f"{absent[1]} is not modelled"
    return "torch_npu refuses it"


def problems_of(info):
    for dtype, count in SAMPLES.items():
        if dtype not in info.supported_dtypes("cpu"):
            continue
        samples = list(itertools.islice(info.sample_inputs("cpu", dtype), 400))
        # Spread over the list, whose first samples are often empty or scalar.
        for sample in samples[:: -max(1, len(samples) // count)]:
            if "dropout_p" in sample.kwargs:
                sample.kwargs["dropout_p"] = 0.0
            with_gradients = info.supports_autograd and dtype == torch.float32
            variants = [(info.op, with_gradients), (info.op, False)][: 1 + with_gradients]
            if info.inplace_variant and not sample.broadcasts_input:
                variants.append((info.inplace_variant, False))
            for function, gradients in variants:
                if problem := disagreement(info.full_name, function, sample, dtype, gradients):
                    yield f"{problem[:300]} with {sample.summary()[:300]}"


def compare(is_wanted):
    warnings.simplefilter("ignore")
    problems = {}
    for info in op_db:
        name = info.full_name
        if is_wanted(name) and not UNREPEATABLE.search(name):
            print(name, file=sys.stderr)  # says where a crash happened
            if problem := next(problems_of(info), None):
                problems[name] = problem
    return problems


if __name__ == "__main__":
    print_outcome(compare(re.compile("".join(sys.argv[1:])).search))
