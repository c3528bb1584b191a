"""Chip rules, large pools, and the calls that the predecessor operator gets."""

import resource
from dataclasses import replace

import pytest
import torch

from sparse_mla_specs import ArgumentError, compare, make_case, tiled_sparse_flash_mla
from sparse_mla_specs.kernels import sharedkv
from sparse_mla_specs.kernels.targets import Target, sharedkv_target
from sparse_mla_specs.reference.cache import step_sizes
from sparse_mla_specs.spec.chips import CHIPS

CPU = torch.device("cpu")


def small(mode, **options):
    return make_case("small", mode, [2, 3], [700, 130], **{"heads": 4} | options)


@pytest.mark.parametrize(
    ("chip", "case", "rule"),
    [
        ("a2", small("CSA", heads=3), "power of two"),
        ("a2", small("CSA", cmp_topk=160), "512 or 1024 slots"),
        ("a3", small("CSA", cmp_ratio=2), "cmp_ratio 4"),
        ("a3", small("ORI_SPARSE"), "at least 0"),
        ("a3", small("ORI_SPARSE", layout_kv="TND").for_chip("a3"), "paged KV"),
        ("950", small("CSA", topk_value_mode=2), "topk_value_mode"),
        ("950", small("ORI_SPARSE", ori_mask_mode=3), "ori_mask_mode 0"),
    ],
)
def test_the_cpu_kernel_refuses_what_the_oldest_release_does(chip, case, rule):
    arguments = case.inputs()
    with pytest.raises(ArgumentError, match=f"release 2026-08: .*{rule}"):
        tiled_sparse_flash_mla(**arguments, chip=chip, release="2026-08")
    assert compare(tiled_sparse_flash_mla(**arguments, chip=chip, release="latest"), arguments)


@pytest.mark.parametrize("chip", CHIPS)
def test_an_ori_list_gets_the_window_that_the_chip_demands(chip):
    assert CHIPS[chip].broken_rule(small("ORI_SPARSE").for_chip(chip).meta_call()) is None


def test_a_pool_of_4_gib_costs_little_memory():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    arguments = small("CSA", unused_rows=(2**22, 2**22)).inputs()
    assert int(arguments["cmp_block_table"].max()) * arguments["cmp_kv"].stride(0) >= 2**31
    target = Target("tiled", CPU, "950", 36, tiled_sparse_flash_mla, lambda _: torch.zeros(1).int())
    assert compare(target(arguments), arguments)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 2**18  # KiB


def test_calls_fit_the_predecessors_schemas():
    def optional(*names):
        return ", ".join(f"Tensor? {name}=None" for name in names)

    lengths = optional(
        "cu_seqlens_q", "cu_seqlens_ori_kv", "cu_seqlens_cmp_kv", "seqused_q", "seqused_kv"
    )
    pools = [
        f"{pool}_{kind}"
        for kind in ("kv", "sparse_indices", "block_table")
        for pool in ("ori", "cmp")
    ]
    attributes = (
        "int cmp_ratio=0, int ori_mask_mode=4, int cmp_mask_mode=3, int ori_win_left=128, "
        "int ori_win_right=0, str layout_q='BSND', str layout_kv='PA_ND'"
    )
    library = torch.library.Library("_C_ascend", "FRAGMENT")
    library.define(
        f"npu_sparse_attn_sharedkv(Tensor q, *, {optional(*pools)}, {lengths}, "
        f"{optional('sinks', 'metadata')}, float softmax_scale=0, {attributes}, "
        "bool return_softmax_lse=False) -> (Tensor, Tensor)"
    )
    library.define(
        "npu_sparse_attn_sharedkv_metadata(int num_heads_q, int num_heads_kv, int head_dim, "
        f"{lengths}, int batch_size=0, int max_seqlen_q=0, int max_seqlen_kv=0, int ori_topk=0, "
        f"int cmp_topk=0, {attributes}, bool has_ori_kv=True, bool has_cmp_kv=True, "
        "str device='npu') -> Tensor"
    )

    def kernel(q, **keywords):
        # The dispatcher leaves out the arguments that have their default values.
        defaults = {"ori_mask_mode": 4, "cmp_mask_mode": 3, "ori_win_right": 0}
        return tiled_sparse_flash_mla(q, chip="a3", **sharedkv.from_sharedkv(**defaults | keywords))

    library.impl("npu_sparse_attn_sharedkv", kernel, "CPU")
    library.impl("npu_sparse_attn_sharedkv_metadata", lambda *_: torch.zeros(1024).int(), "CPU")
    for mode in ("SWA", "HCA", "CSA"):
        arguments = small(mode, return_softmax_lse=False).inputs()
        assert compare(sharedkv_target(CPU, "a3", 24)(arguments), arguments)


def test_steps_follow_the_caches(tmp_path):
    for index, entries in enumerate([("2", "1024K", "1"), ("3", "32768K", "0000,ffffffff")]):
        (cache := tmp_path / f"index{index}").mkdir()
        for name, text in zip(("level", "size", "shared_cpu_map"), entries, strict=True):
            (cache / name).write_text(f"{text}\n")
    assert step_sizes(tmp_path).step_rows == 1024
    assert step_sizes(tmp_path / "absent").step_rows == 1536


def test_the_latest_checker_refuses_what_has_no_effect():
    needless = replace(small("CSA").meta_call(), cmp_ratio=1)
    assert "cmp_residual_kv is not accepted" in CHIPS["950"].broken_rule(needless)
    assert CHIPS["950"].broken_rule(needless, "2026-08") is None
    assert "and a list" in CHIPS["950"].broken_rule(small("SWA", topk_value_mode=2).meta_call())
