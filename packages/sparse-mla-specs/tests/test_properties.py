"""The golden against a plain float64 loop, and the tiled kernel against both."""

import math

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparse_mla_specs import (
    check_metadata,
    compare,
    make_case,
    metadata_arguments,
    operator_criterion,
    sparse_flash_mla,
    sparse_flash_mla_metadata,
    tiled_sparse_flash_mla,
)
from sparse_mla_specs.reference.plain import plain_sparse_flash_mla
from sparse_mla_specs.spec.signature import LAYOUT_PAIRS, MODES


@st.composite
def arguments(draw):
    def one_of(*values):
        return draw(st.sampled_from(values))

    mode, (layout_q, layout_kv) = one_of(*MODES), one_of(*LAYOUT_PAIRS)
    has_cmp, batch = MODES[mode][1], one_of(1, 2, 3)
    case = make_case(
        "drawn",
        mode,
        [one_of(3, 1, 0, 2, 5) for _ in range(batch)],
        [one_of(130, 0, 1, 4, 37, 127, 128, 129, 257, 600) for _ in range(batch)],
        cmp_lengths=one_of(None, [one_of(140, 0, 2, 31) for _ in range(batch)]),
        heads=one_of(2, 1, 3, 65),
        dtype=one_of(torch.bfloat16, torch.float16),
        ori_topk=one_of(20, 1, 150),
        cmp_topk=one_of(9, 1, 129),
        page_sizes=(one_of(16, 1, 7), one_of(5, 128)),
        page_gap=one_of(0, 3),
        padding=one_of(0, 2),
        omit=one_of([], [], ["sinks"]),
        poison=math.nan,
        layout_q=layout_q,
        layout_kv=layout_kv,
        softmax_scale=one_of(0.044, 0.5, -0.1),
        ori_mask_mode=one_of(4, 3, 0),
        ori_win_left=one_of(127, -1, 0, 9),
        ori_win_right=one_of(0, -1, 2),
        cmp_mask_mode=one_of(3, 0) if has_cmp else 0,
        cmp_ratio=one_of(4, 1, 3, 128) if has_cmp else 1,
        topk_value_mode=one_of(1, 1, 2),
    )
    return case.inputs(seed=draw(st.integers(0, 999)))


@settings(max_examples=100)
@given(arguments(), st.sampled_from([128, 1, 48, 512]))
def test_golden_agrees_with_a_plain_loop(a, tile_size):
    want, want_lse = plain_sparse_flash_mla(**a)
    out, lse = sparse_flash_mla(**a, rounding="exact")
    torch.testing.assert_close(out, want, rtol=1e-9, atol=1e-11)
    torch.testing.assert_close(lse, want_lse, rtol=1e-11, atol=1e-11)

    out, lse = sparse_flash_mla(**a, tile_size=tile_size)
    assert (out.double() - want).abs().max() <= 2 * torch.finfo(out.dtype).eps
    assert compare((out, lse), a)


@settings(max_examples=100)
@given(arguments(), st.sampled_from(["950", "a2"]), st.integers(2, 40), st.booleans())
def test_tiled_kernel_is_right_under_any_schedule(a, chip, cores, split_rows):
    device = {"chip": chip, "cube_cores": cores}
    wanted = metadata_arguments(a)
    metadata = sparse_flash_mla_metadata(**wanted, **device, split_rows=split_rows)
    check_metadata(metadata, **wanted, **device)
    outputs = tiled_sparse_flash_mla(**a, metadata=metadata, **device)
    result = compare(outputs, a)
    assert result, result.summary


@settings(max_examples=40)
@given(arguments(), st.sampled_from([("950", 128), ("a2", 512)]))
def test_golden_rounds_as_the_tiled_kernel_does(a, chip_and_tile):
    chip, tile_size = chip_and_tile
    golden = sparse_flash_mla(**a, tile_size=tile_size)[0]
    tiled = tiled_sparse_flash_mla(**a, chip=chip)[0]
    assert operator_criterion(tiled, golden)
    assert np.mean((tiled == golden).numpy()) > 0.9
