"""Names and constants of the operator, in its torch and aclnn forms."""

HEAD_DIM = 512
PAGED = "PA_BBND"
POOLS = ("ori", "cmp")
NO_MASK, CAUSAL, WINDOW = 0, 3, 4
PHYSICAL_INDICES = 2
# Releases of ops-transformer: the one in CANN 9.1.0, the oldest of its own that is supported, and
# the newest that was read.
CANN_9_1_RELEASE, OLDEST_RELEASE, LATEST_RELEASE = RELEASES = ("9.1.0", "2026-08", "latest")

TORCH_API = "torch.ops.cann_ops_transformer.sparse_flash_mla"
METADATA_API = "torch.ops.cann_ops_transformer.sparse_flash_mla_metadata"
ACLNN_API = "aclnnSparseFlashMla"

# The tensors that the metadata operator shares with the main one.
LENGTH_TENSORS = (
    "cu_seqlens_q",
    "cu_seqlens_ori_kv",
    "cu_seqlens_cmp_kv",
    "seqused_q",
    "seqused_ori_kv",
    "seqused_cmp_kv",
    "cmp_residual_kv",
    "ori_topk_length",
    "cmp_topk_length",
)
TENSORS = (
    "q",
    "ori_kv",
    "cmp_kv",
    "ori_sparse_indices",
    "cmp_sparse_indices",
    "ori_block_table",
    "cmp_block_table",
    *LENGTH_TENSORS,
    "sinks",
    "metadata",
)
ATTRIBUTES = (
    "softmax_scale",
    "cmp_ratio",
    "ori_mask_mode",
    "cmp_mask_mode",
    "ori_win_left",
    "ori_win_right",
    "layout_q",
    "layout_kv",
    "topk_value_mode",
    "return_softmax_lse",
)
PARAMETERS = TENSORS + ATTRIBUTES

# Mode: (has an ori list, has a cmp pool, has a cmp list).
MODES = {
    "SWA": (False, False, False),
    "HCA": (False, True, False),
    "CSA": (False, True, True),
    "ORI_SPARSE": (True, False, False),
    "ORI_CMP_SPARSE": (True, True, True),
}
LAYOUT_PAIRS = (("BSND", "BSND"), ("TND", "TND"), ("BSND", PAGED), ("TND", PAGED))


def aclnn_name(parameter: str) -> str:
    """Return what aclnnSparseFlashMlaGetWorkspaceSize calls a parameter."""
    first, *others = parameter.split("_")
    optional = parameter in TENSORS[1:] or parameter.startswith("layout_")
    name = first + "".join(word.capitalize() for word in others)
    return f"{name}Optional" if optional else name


FROM_ACLNN = {aclnn_name(parameter): parameter for parameter in PARAMETERS}
