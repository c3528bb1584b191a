"""On Atlas A2 and A3, sparse_flash_mla fills a short cmp list with the keys of an earlier call.

In the second call every key is all ones and the sinks weigh nothing, so it must give 1.
Read in ops-transformer 600241a: arch22's GetSparseActualSeqLen counts the keys from the lengths,
and ProcessVec0L stops gathering at -1. This script has not run on a card.

Fails with: the short list gave
"""

import cann_ops_transformer  # noqa: F401 (it registers the operators, and imports torch_npu)
import torch

torch.set_default_device("npu" if hasattr(torch, "npu") else "cpu")
ops = torch.ops.cann_ops_transformer
q, sinks = torch.zeros(1, 1, 64, 512).half(), torch.full((64,), -100.0)
ori_kv, cmp_kv = torch.ones(1, 64, 1, 512).half(), torch.full((1, 16, 1, 512), 100).half()
indices = torch.full((1, 1, 1, 512), -1).int()
indices[..., :16] = torch.arange(16)
both = dict(ori_mask_mode=4, ori_win_left=127, ori_win_right=0, cmp_mask_mode=3, cmp_ratio=4)
both.update(cmp_residual_kv=torch.zeros(1).int())
sizes = dict(batch_size=1, max_seqlen_q=1, max_seqlen_ori_kv=64, max_seqlen_cmp_kv=16)
metadata = ops.sparse_flash_mla_metadata(64, 1, 512, cmp_topk=512, **sizes, **both)
keys = dict(ori_kv=ori_kv, cmp_kv=cmp_kv, cmp_sparse_indices=indices)
ops.sparse_flash_mla(q, sinks=sinks, metadata=metadata, **keys, **both)  # gathers 16 keys of 100
cmp_kv.fill_(1)
indices[..., 8:] = -1
out, _ = ops.sparse_flash_mla(q, sinks=sinks, metadata=metadata, **keys, **both)
value = out[0, 0, 0, 0].item()
assert abs(value - 1) < 0.01, f"the short list gave {value}, not 1"
