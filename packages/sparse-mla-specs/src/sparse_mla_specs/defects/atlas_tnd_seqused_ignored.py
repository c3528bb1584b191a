"""On Atlas A2 and A3, sparse_flash_mla does not read seqused_* under TND.

A query of zeros gives the mean of its keys. The one key in use is 1, and the padding is 3.
Read in arch22/sparse_flash_mla_swa_kernel.h (GetActualSeqLenKV) of ops-transformer 600241a.
This script has not run on a card.

Fails with: the key past seqused_ori_kv was attended to
"""

import cann_ops_transformer  # noqa: F401 (it registers the operators, and imports torch_npu)
import torch

torch.set_default_device("npu" if hasattr(torch, "npu") else "cpu")
ops = torch.ops.cann_ops_transformer
q, sinks = torch.zeros(1, 64, 512).half(), torch.full((64,), -100.0)
ori_kv = torch.ones(2, 1, 512).half()
ori_kv[1] = 3
both = dict(ori_mask_mode=4, ori_win_left=127, ori_win_right=0, layout_q="TND", layout_kv="TND")
both.update(cu_seqlens_q=torch.tensor([0, 1]).int(), cu_seqlens_ori_kv=torch.tensor([0, 2]).int())
both.update(seqused_ori_kv=torch.tensor([1]).int())
sizes = dict(batch_size=1, max_seqlen_q=1, max_seqlen_ori_kv=2)
metadata = ops.sparse_flash_mla_metadata(64, 1, 512, has_cmp_kv=False, **sizes, **both)
out, _ = ops.sparse_flash_mla(q, ori_kv=ori_kv, sinks=sinks, metadata=metadata, **both)
value = out[0, 0, 0].item()
assert abs(value - 1) < 0.01, f"the key past seqused_ori_kv was attended to: {value}, not 1"
