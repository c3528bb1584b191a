import inspect
import math

import pytest
import torch

from sparse_mla_specs import ArgumentError, make_case, sparse_flash_mla, tiled_sparse_flash_mla
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.signature import PARAMETERS


def int32(*values):
    return torch.tensor(values, dtype=torch.int32)


def csa(**options):
    return make_case("csa", "CSA", [3, 2], [300, 41], heads=2, cmp_topk=32, **options).inputs()


def assert_same(one, other):
    assert all(map(torch.equal, one, other))


def test_signature_is_the_operators():
    parameters = inspect.signature(sparse_flash_mla).parameters
    assert tuple(parameters)[:28] == PARAMETERS
    assert all(parameters[name].default == getattr(Call, name) for name in PARAMETERS[1:])


def test_sink_joins_the_sum_but_adds_no_value():
    q, kv = torch.zeros(1, 1, 1, 512).half(), torch.full((1, 3, 1, 512), 2.0).half()
    out, lse = sparse_flash_mla(q, ori_kv=kv, sinks=torch.zeros(1), return_softmax_lse=True)
    assert out.unique().tolist() == [1.5]
    assert lse.item() == pytest.approx(math.log(4))


@pytest.mark.parametrize(("residual", "cmp_keys"), [(0, [1, 1, 2]), (2, [2, 2, 2])])
def test_residual_moves_the_causal_edge_whatever_the_ori_length(residual, cmp_keys):
    options = {"cmp_lengths": [2], "cmp_ratio": 4, "ori_win_left": 0, "omit": ["sinks"]}
    options |= {"values": {"cmp_residual_kv": [residual]}, "ranges": {"q": (0, 0)}}
    _, lse = sparse_flash_mla(**make_case("r", "HCA", [3], [50], heads=1, **options).inputs())
    assert (lse.exp().flatten() - 1).tolist() == pytest.approx(cmp_keys)


def test_lse_is_a_scalar_unless_asked_for():
    _, lse = sparse_flash_mla(**csa(return_softmax_lse=False))
    assert (lse.shape, lse.dtype) == ((), torch.float32)


def test_tile_size_changes_the_rounding():
    a = make_case("long", "SWA", [2], [3000], heads=4, ori_mask_mode=0).inputs()
    out = sparse_flash_mla(**a, tile_size=512)[0]
    assert (out == tiled_sparse_flash_mla(**a, chip="a2")[0]).float().mean() > 0.98
    assert (out == sparse_flash_mla(**a)[0]).float().mean() < 0.95


def test_any_strides_give_the_same_bits():
    a = csa(layout_q="BSND", layout_kv="BSND")
    strided = {
        name: value.permute(*reversed(range(value.ndim)))
        .contiguous()
        .permute(*reversed(range(value.ndim)))
        for name, value in a.items()
        if isinstance(value, torch.Tensor)
    }
    assert not strided["q"].is_contiguous()
    assert_same(sparse_flash_mla(**a | strided), sparse_flash_mla(**a))


def test_threads_change_no_bit_and_leave_the_setting_alone():
    a = make_case("many", "CSA", [40], [3000], heads=4).inputs()
    a["q"].requires_grad_()
    alone = sparse_flash_mla(**a)
    torch.set_num_threads(3)
    try:
        with torch.inference_mode():
            assert_same(sparse_flash_mla(**a), alone)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)


def test_list_rules():
    def with_list(*entries, **options):
        a = make_case("l", "CSA", [9], [40], heads=2, cmp_topk=4, poison=None).inputs()
        a["cmp_sparse_indices"][0, 0] = int32(*entries)
        return sparse_flash_mla(**a, **options)

    plain = with_list(1, 5, -1, -1)
    assert_same(with_list(9, 1, 8, 5), plain)  # The first query sees 8 of the 10 keys.
    assert_same(with_list(1, 5, -1, 2, lenient_indices=True), plain)
    assert_same(with_list(1, 99, -7, 5, lenient_indices=True), plain)
    assert (with_list(1, 5, 5, -1)[1][0, 0] > plain[1][0, 0]).all()


def test_pages_behind_the_window_may_be_freed():
    a = csa(page_sizes=(16, 16))
    whole = sparse_flash_mla(**a)
    a["ori_block_table"][0, :10] = -1
    assert_same(sparse_flash_mla(**a), whole)


def poked(name, index, value):
    def change(a):
        a[name][index] = value

    return change


def given(**changes):
    return lambda a: a.update({k: v(a[k]) if callable(v) else v for k, v in changes.items()})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (given(q=lambda q: q.float()), "q: must be float16 or bfloat16"),
        (given(q=lambda q: q[..., :64]), r"q: must have shape \(T, N, 512\)"),
        (given(q=lambda q: q[:0]), "q: must have no empty axis"),
        (given(q=lambda q: q.repeat(1, 65, 1)), "q: must have 1 to 128 heads"),
        (given(q=lambda q: q.to("meta")), "q: must be on the CPU"),
        (given(ori_kv=None), "ori_kv: is required"),
        (given(cmp_kv=lambda kv: kv.half()), "cmp_kv: must be torch.bfloat16"),
        (given(cmp_kv=None), "cmp_sparse_indices: needs cmp_kv"),
        (given(sinks=[0.0, 0.0]), "sinks: must be a torch.Tensor"),
        (given(sinks=torch.zeros(3)), r"sinks: must have shape \(2,\)"),
        (given(softmax_scale=math.inf), "softmax_scale: must be a finite"),
        (given(softmax_scale=math.nan), "softmax_scale: must be a finite"),
        (given(cmp_ratio=0), r"cmp_ratio: must be in \[1, 128\]"),
        (given(cmp_ratio=4.0), "cmp_ratio: must be an integer"),
        (given(ori_mask_mode=1), "ori_mask_mode: must be one of"),
        (given(ori_win_left=-2), "ori_win_left: must be at least -1"),
        (given(layout_kv="BSND"), "layout_kv: must be 'TND'"),
        (given(layout_q="BNSD"), "layout_q: must be 'BSND' or 'TND'"),
        (given(topk_value_mode=3), "topk_value_mode"),
        (given(rounding="fast"), "rounding: must be"),
        (given(tile_size=0), "tile_size: must be"),
        (given(cu_seqlens_q=None), "cu_seqlens_q: is required"),
        (given(cu_seqlens_q=lambda cu: cu.long()), "cu_seqlens_q: must be torch.int32"),
        (given(cu_seqlens_q=int32(1, 3, 5)), "cu_seqlens_q: must start at 0"),
        (given(cu_seqlens_q=int32(0, 6, 5)), "cu_seqlens_q: must not decrease"),
        (given(cu_seqlens_q=int32(0, 3, 4)), "cu_seqlens_q: must end at q's 5 rows"),
        (given(cu_seqlens_q=int32(0, 3, 2**31 - 1)), "cu_seqlens_q: must end at q's 5 rows"),
        (given(cu_seqlens_ori_kv=int32(0, 1, 2)), "cu_seqlens_ori_kv: is allowed only"),
        (given(seqused_q=int32(3, 3)), "seqused_q: entry 1 is 3"),
        (given(seqused_ori_kv=None), "seqused_ori_kv: is required with paging"),
        (given(seqused_ori_kv=int32(385, 1)), "seqused_ori_kv: entry 0 is 385.*block table"),
        (given(seqused_cmp_kv=int32(1, -1)), "seqused_cmp_kv: entry 1 is -1"),
        (given(cmp_residual_kv=None), "cmp_residual_kv: is required"),
        (given(cmp_residual_kv=int32(0, 4)), "cmp_residual_kv: entry 1 is 4"),
        (given(cmp_mask_mode=0), "cmp_topk_length: is required"),
        (given(cmp_topk_length=int32(1, 1, 33, 1, 1)[:, None]), "cmp_topk_length: entry 2 is 33"),
        (given(ori_block_table=None), "ori_block_table: is required"),
        (poked("ori_block_table", (0, 0), 99), r"ori_block_table: entry \[0, 0\] is 99"),
        (poked("ori_block_table", (0, 2), -1), r"ori_block_table: entry \[0, 2\] is -1"),
        (poked("cmp_block_table", (1, 0), -1), r"cmp_block_table: entry \[1, 0\] is -1"),
        (poked("cmp_sparse_indices", (4, 0, 2), 10), "batch 1, token 1, slot 2 holds 10"),
        (poked("cmp_sparse_indices", (0, 0, 0), -2), "cmp_sparse_indices: .* holds -2"),
        (poked("cmp_sparse_indices", (0, 0, 3), -1), "slot 4 .* packed to the left"),
    ],
)
def test_errors_name_the_argument_and_the_rule(change, message):
    a = csa()
    change(a)
    with pytest.raises(ArgumentError, match=message):
        sparse_flash_mla(**a)
