"""On Atlas A2 and A3, sparse_flash_mla takes a query that sees only cmp keys for empty.

Every key is all ones and the sinks weigh nothing, so a query that sees any key must give 1.
Of two queries, the first comes before the only ori key, and sees all four cmp keys.
Read in arch22/sparse_flash_mla_csa_kernel.h (GetSparseActualSeqLen) of ops-transformer 600241a.
This script has not run on a card.

Fails with: the query that sees only cmp keys gave
"""

import cann_ops_transformer  # noqa: F401 (it registers the operators, and imports torch_npu)
import torch

torch.set_default_device("npu" if hasattr(torch, "npu") else "cpu")
ops = torch.ops.cann_ops_transformer
q, sinks = torch.zeros(1, 2, 64, 512).half(), torch.full((64,), -100.0)
ori_kv, cmp_kv = torch.ones(1, 1, 1, 512).half(), torch.ones(1, 4, 1, 512).half()
indices = torch.full((1, 2, 1, 512), -1).int()
indices[..., :4] = torch.arange(4)
both = dict(ori_mask_mode=4, ori_win_left=127, ori_win_right=0, cmp_mask_mode=3, cmp_ratio=4)
both.update(cmp_residual_kv=torch.ones(1).int())
sizes = dict(batch_size=1, max_seqlen_q=2, max_seqlen_ori_kv=1, max_seqlen_cmp_kv=4)
metadata = ops.sparse_flash_mla_metadata(64, 1, 512, cmp_topk=512, **sizes, **both)
keys = dict(ori_kv=ori_kv, cmp_kv=cmp_kv, cmp_sparse_indices=indices)
out, _ = ops.sparse_flash_mla(q, sinks=sinks, metadata=metadata, **keys, **both)
value = out[0, 0, 0, 0].item()
assert abs(value - 1) < 0.01, f"the query that sees only cmp keys gave {value}, not 1"
