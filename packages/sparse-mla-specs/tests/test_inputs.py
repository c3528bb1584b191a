import pytest
import torch

from sparse_mla_specs import ArgumentError, MemoryLimitError, make_case
from sparse_mla_specs.generation.inputs import POISON
from sparse_mla_specs.spec.chips import CHIPS, chip_of_soc

CASE = make_case(
    "c", "CSA", [2, 1], [900, 300], heads=4, page_sizes=(16, 16), page_gap=2, padding=1
)


def test_inputs_follow_the_seed():
    first, again, other = CASE.inputs(1), CASE.inputs(1), CASE.inputs(2)
    for name in ("q", "ori_kv", "ori_block_table", "cmp_sparse_indices", "sinks"):
        assert torch.equal(first[name], again[name])
        assert not torch.equal(first[name], other[name])


def test_only_rows_that_are_read_escape_the_poison():
    a = CASE.inputs()
    storage = a["ori_kv"].new_empty(0).set_(a["ori_kv"].untyped_storage()).view(-1, 512)
    drawn = storage[(storage != POISON).all(1)].float()
    assert len(drawn) == 129 + 128
    assert (storage == POISON).all(1).sum() == len(storage) - len(drawn)
    assert abs(drawn.mean()) < 0.02 < 1 < drawn.std()
    assert (a["q"][[2, 4]] == POISON).all()


def test_pages_are_shuffled_and_not_shared():
    table = CASE.inputs()["ori_block_table"]
    pages = table[table != -1].tolist()
    assert len(set(pages)) == len(pages) == 57 + 19
    assert pages != sorted(pages)


def test_lengths_that_are_not_given_fall_near_edges():
    case = make_case("c", "SWA", [1] * 40, [700] * 40, heads=1, layout_q="BSND")
    del case.recipe.values["seqused_ori_kv"]
    lengths = set(case.inputs()["seqused_ori_kv"].tolist())
    assert lengths <= {edge + step for edge in (1, 128, 256, 512, 768) for step in (-1, 0, 1)}
    assert len(lengths) > 6


def test_a_huge_case_is_refused_without_allocating():
    with pytest.raises(MemoryLimitError, match="TiB, over the memory limit of 8 GiB"):
        make_case("huge", "CSA", [2**30], [2**30]).inputs()


def test_make_case_refuses_an_unknown_keyword():
    with pytest.raises(ArgumentError, match="cmp_ration"):
        make_case("c", "CSA", [1], [9], cmp_ration=4)


@pytest.mark.parametrize(
    ("chip", "mode", "options", "rule"),
    [
        ("a2", "CSA", {}, None),
        ("a2", "CSA", {"cmp_ratio": 3}, "cmp_ratio 1, 2 or 4"),
        ("a2", "CSA", {"cmp_mask_mode": 0}, "cmp_mask_mode must be 3"),
        ("a2", "CSA", {"cmp_topk": 8193}, "at most 8192"),
        ("a2", "CSA", {"page_sizes": (16, 24)}, "multiple of 16"),
        ("a3", "HCA", {"cmp_ratio": 4}, "cmp_ratio 128"),
        ("a3", "SWA", {"ori_win_left": 9}, "127/0"),
        ("a3", "ORI_SPARSE", {"layout_q": "BSND"}, "BSND queries and paged KV"),
        ("a3", "ORI_CMP_SPARSE", {}, "cannot be used with cmp_kv"),
        ("950", "ORI_CMP_SPARSE", {"page_sizes": (1, 7)}, None),
        ("950", "SWA", {"ori_mask_mode": 3, "ori_win_left": 5}, "must be -1"),
        ("950", "SWA", {"omit": ["sinks"]}, "sinks is required"),
    ],
)
def test_chip_rules(chip, mode, options, rule):
    broken = CHIPS[chip].broken_rule(make_case("c", mode, [1], [500], **options).meta_call())
    assert broken is None if rule is None else rule in broken


def test_soc_names():
    socs = ("Ascend910B3", "Ascend910_9382", "Ascend950PR_9579", "Ascend310P3")
    assert list(map(chip_of_soc, socs)) == ["a2", "a3", "950", None]
