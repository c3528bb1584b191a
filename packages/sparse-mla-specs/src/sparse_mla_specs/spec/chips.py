"""The chips that have the operator: how they block the work, and what they accept.

The rules of the oldest release are those of the host checks in ops-transformer 600241a. The rules
that hold in every release are those of the operator's README in 14d022b. CANN 9.1.0 was tagged
at about 2e59b1530, which takes no ori list on an Atlas.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sparse_mla_specs.errors import ArgumentError, require
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.signature import (
    CANN_9_1_RELEASE,
    CAUSAL,
    LATEST_RELEASE,
    NO_MASK,
    OLDEST_RELEASE,
    RELEASES,
    WINDOW,
)

Rule = tuple[str, Callable[[Call], bool]]


def _window(call: Call) -> tuple[int, int, int]:
    return call.ori_mask_mode, call.ori_win_left, call.ori_win_right


_SINKS: Rule = ("sinks is required", lambda call: call.sinks is not None)
_LOGICAL_INDICES: Rule = ("topk_value_mode must be 1", lambda call: call.topk_value_mode == 1)
_RULES_950: tuple[Rule, ...] = (
    _SINKS,
    (
        "ori_win_left and ori_win_right must be -1 unless ori_mask_mode is 4",
        lambda call: call.ori_mask_mode == WINDOW or _window(call)[1:] == (-1, -1),
    ),
)
_RULES_ATLAS: tuple[Rule, ...] = (
    _SINKS,
    ("an ori list cannot be used with cmp_kv", lambda call: call.mode != "ORI_CMP_SPARSE"),
    (
        "an ori list needs ori_mask_mode 0",
        lambda call: call.mode != "ORI_SPARSE" or call.ori_mask_mode == NO_MASK,
    ),
    (
        "an ori list cannot be used with BSND queries and paged KV",
        lambda call: call.mode != "ORI_SPARSE" or not call.paged or call.layout_q == "TND",
    ),
    (
        "without an ori list, ori_mask_mode must be 4 and the window 127/0",
        lambda call: call.mode == "ORI_SPARSE" or _window(call) == (WINDOW, 127, 0),
    ),
    ("cmp_mask_mode must be 3", lambda call: call.cmp_kv is None or call.cmp_mask_mode == CAUSAL),
    (
        "CSA needs cmp_ratio 1, 2 or 4",
        lambda call: call.mode != "CSA" or call.cmp_ratio in (1, 2, 4),
    ),
    ("HCA needs cmp_ratio 128", lambda call: call.mode != "HCA" or call.cmp_ratio == 128),
    (
        "cmp_sparse_indices may have at most 8192 slots",
        lambda call: call.cmp_sparse_indices is None or call.cmp_sparse_indices.shape[-1] <= 8192,
    ),
    ("cmp_topk_length is not accepted", lambda call: call.cmp_topk_length is None),
    (
        "the page size must be a multiple of 16",
        lambda call: not call.paged or all(pool.kv.shape[1] % 16 == 0 for pool in call.pools),
    ),
    (
        "paging needs seqused_ori_kv",
        lambda call: not call.paged or call.seqused_ori_kv is not None,
    ),
    _LOGICAL_INDICES,
)
# Of sparse_compression_checker.cpp in f6e49b6, which is newer than the other releases.
_LATEST_RULES: tuple[Rule, ...] = (
    (
        "cmp_residual_kv is not accepted under cmp_mask_mode 0 or with cmp_ratio 1",
        lambda call: (
            call.cmp_residual_kv is None or (call.cmp_mask_mode != NO_MASK and call.cmp_ratio != 1)
        ),
    ),
    (
        "topk_value_mode 2 needs paged KV and a list",
        lambda call: call.topk_value_mode == 1 or any(pool.physical for pool in call.pools),
    ),
)
_OLDEST_RULES_950: tuple[Rule, ...] = (
    _LOGICAL_INDICES,
    # The checks let this through, but the kernel then reads slots that the mask hides.
    (
        "an ori list needs ori_mask_mode 0",
        lambda call: call.ori_sparse_indices is None or call.ori_mask_mode == NO_MASK,
    ),
)
_OLDEST_RULES_ATLAS: tuple[Rule, ...] = (
    ("the number of heads must be a power of two", lambda call: call.heads.bit_count() == 1),
    ("CSA needs cmp_ratio 4", lambda call: call.mode != "CSA" or call.cmp_ratio == 4),
    (
        "cmp_sparse_indices must have 512 or 1024 slots",
        lambda call: (
            call.cmp_sparse_indices is None or call.cmp_sparse_indices.shape[-1] in (512, 1024)
        ),
    ),
    (
        "an ori list needs ori_win_left and ori_win_right of at least 0",
        lambda call: call.mode != "ORI_SPARSE" or min(call.ori_win_left, call.ori_win_right) >= 0,
    ),
    (
        "an ori list needs TND queries and paged KV",
        lambda call: call.mode != "ORI_SPARSE" or call.paged,
    ),
)


@dataclass(frozen=True)
class Chip:
    title: str
    soc_prefixes: tuple[str, ...]
    cube_cores: int
    """Of the largest model. Each cube core has two vector cores."""
    key_block: int
    rules: tuple[Rule, ...]
    dense_block_rows: int = 0
    """Rows (tokens times heads) of a query block when there is no list. 0 means one token."""
    pairs_above_heads: int | None = None
    """With more heads than this, two cores share each block and take half the heads each."""
    oldest_rules: tuple[Rule, ...] = ()
    """What the oldest release demands besides `rules`."""
    cann_9_1_rules: tuple[Rule, ...] = ()
    """And what CANN 9.1.0 demands besides those."""
    unused_window: tuple[int, int] = (-1, -1)
    """The window to pass under mask 0, where it has no effect but is checked."""

    def block_tokens(self, heads: int, has_list: bool) -> int:
        return 1 if has_list else max(1, self.dense_block_rows // heads)

    def cores_per_block(self, heads: int) -> int:
        return 2 if heads > (self.pairs_above_heads or heads) else 1

    def first_unmet(self, rules: Mapping[str, bool]) -> str | None:
        return next((f"{self.title}: {rule}" for rule, holds in rules.items() if not holds), None)

    def broken_rule(self, call: Call, release: str = LATEST_RELEASE) -> str | None:
        """Return why this chip refuses a valid call, if it does. Only shapes are read."""
        require(release in RELEASES, "release", f"must be one of {RELEASES}, got {release!r}")
        if rule := first_broken(self.rules, call):
            return f"{self.title}: {rule}"
        if release == LATEST_RELEASE and (rule := first_broken(_LATEST_RULES, call)):
            return f"{self.title}, release {release}: {rule}"
        older_rules = {
            CANN_9_1_RELEASE: self.cann_9_1_rules + self.oldest_rules,
            OLDEST_RELEASE: self.oldest_rules,
        }
        if rule := first_broken(older_rules.get(release, ()), call):
            return f"{self.title}, release {release}: {rule}; --release {LATEST_RELEASE} allows it"
        return None


def first_broken(rules: tuple[Rule, ...], call: Call) -> str | None:
    return next((rule for rule, holds in rules if not holds(call)), None)


def _atlas(title: str, soc_prefix: str) -> Chip:
    return Chip(
        title,
        (soc_prefix,),
        cube_cores=24,
        key_block=512,
        rules=_RULES_ATLAS,
        dense_block_rows=256,
        oldest_rules=_OLDEST_RULES_ATLAS,
        cann_9_1_rules=(
            ("an ori list is not accepted", lambda call: call.ori_sparse_indices is None),
        ),
        unused_window=(0, 0),
    )


CHIPS = {
    "950": Chip(
        "Ascend 950",
        ("Ascend950",),
        cube_cores=36,
        key_block=128,
        rules=_RULES_950,
        pairs_above_heads=64,
        oldest_rules=_OLDEST_RULES_950,
    ),
    "a2": _atlas("Atlas A2", "Ascend910B"),
    "a3": _atlas("Atlas A3", "Ascend910_93"),
}


def chip_of_soc(soc: str) -> str | None:
    """Return the key in CHIPS for a name such as "Ascend910B3"."""
    for name, chip in CHIPS.items():
        if soc.lower().startswith(tuple(prefix.lower() for prefix in chip.soc_prefixes)):
            return name
    return None


def find_chip(name: str) -> Chip:
    """Take a key of CHIPS, or a SoC name."""
    key = chip_of_soc(str(name)) or str(name).lower()
    if key not in CHIPS:
        raise ArgumentError(
            "chip", f"must be one of {', '.join(CHIPS)} or their SoCs, got {name!r}"
        )
    return CHIPS[key]
