"""A request gives the same bits alone as it does among others."""

from dataclasses import replace

import pytest

from sparse_mla_specs import make_case
from sparse_mla_specs.generation.relations import Sample, SeededSample, same_bits, sample_rows
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.signature import MODES

# Each sequence is (queries, keys). None marks the place of the request.
BATCHES = {
    "alone": [None],
    "first of three": [None, (1, 5000), (7, 40)],
    "last of forty": [*((1, 20 + number) for number in range(39)), None],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "queries",
    [
        pytest.param(1, id="decode"),
        pytest.param(4, id="speculative", marks=pytest.mark.level("standard")),
    ],
)
def test_request_among_others(run, consistent_target, inputs, judge, mode, queries):
    results = {}
    for name, batch in BATCHES.items():
        q_lengths, kv_lengths = zip(*(other or (queries, 2200) for other in batch), strict=True)
        case = make_case(name, mode, q_lengths, kv_lengths, heads=8, page_sizes=(32, 16))
        place = batch.index(None)
        sample = Sample(range(place, place + 1), None)
        seeded = [SeededSample(f"request {run.seed}", sample)]
        case = replace(case, recipe=replace(case.recipe, seeded=seeded))
        arguments = inputs(case)
        outputs = consistent_target(arguments)
        judge(case, outputs, arguments)
        results[name] = sample_rows(Call(**arguments), outputs[0], sample)
    for name, rows in results.items():
        assert same_bits(rows, results["alone"]), f"attn_out differs alone and as the {name}"
