"""One CSA layer, from a prefill to its decode steps. Each operator gets what the last returned."""

from functools import partial

import pytest
import torch

from sparse_mla_specs import make_case
from sparse_mla_specs.operators.attention.forms import AttentionForm
from sparse_mla_specs.operators.compressor.trials import compressor_case, in_chunks
from sparse_mla_specs.operators.indexer.trials import indexer_case

PREFILL, STEPS, RATIO = 2397, 5, 4
TOKENS = PREFILL + STEPS


def quantise(keys, dtype):
    """With one scale for each key, as a server fills the indexer's cache."""
    largest = 127 if dtype == torch.int8 else 448
    scales = keys.float().abs().amax(-1, keepdim=True) / largest
    values = (keys / scales).clamp(-largest, largest)
    return (values.round() if dtype == torch.int8 else values).to(dtype), scales


def places(table, page_size):
    """The page and slot of each compressed key."""
    positions = torch.arange(TOKENS // RATIO)
    return table[0, positions // page_size].long(), positions % page_size


@pytest.mark.level("standard")
def test_layer(run, operators, require_right):
    compressor, indexer = operators["compressor"][0], operators["quant_lightning_indexer"][0]
    attention = next(
        targets[0]
        for targets in operators.values()
        if isinstance(targets[0].operator, AttentionForm)
    )

    def judged(target, arguments, call=None):
        outputs = (call or target)(arguments)
        require_right(target.operator.compare(outputs, arguments), target.title)
        return outputs[0]

    hidden_states, compressed = None, {}
    for dim in (512, 128):
        case = compressor_case(f"layer-{dim}", [TOKENS], [0], chip=compressor.chip, dim=dim)
        arguments = compressor.operator.inputs(case, run.seed)
        hidden_states = arguments["x"] if hidden_states is None else hidden_states
        served = partial(in_chunks, [PREFILL] + [1] * STEPS, compressor)
        keys = judged(compressor, arguments | {"x": hidden_states}, served)
        compressed[dim] = keys[: TOKENS // RATIO]

    case = indexer_case("layer", [STEPS], [TOKENS], chip=indexer.chip)
    arguments = indexer.operator.inputs(case, run.seed)
    values, scales = quantise(compressed[128], arguments["key"].dtype)
    at = places(arguments["block_table"], arguments["key"].shape[1])
    arguments["key"].view(torch.int8)[at] = values.view(torch.int8)[:, None]
    arguments["key_dequant_scale"][at] = scales.to(arguments["key_dequant_scale"].dtype)
    lists = judged(indexer, arguments)

    case = attention.operator.own_case(make_case("layer", "CSA", [STEPS], [TOKENS]))
    arguments = attention.operator.inputs(case, run.seed)
    page_size = arguments["cmp_kv"].shape[1]
    pages, slots = places(arguments["cmp_block_table"], page_size)
    attention.operator.store(arguments, "cmp_kv", pages * page_size + slots, compressed[512])
    judged(attention, arguments | {"cmp_sparse_indices": lists})
