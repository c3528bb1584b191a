"""On Atlas A2 and A3, sparse_flash_mla leaves the output rows past seqused_q unwritten under BSND.

An Ascend 950 writes 0 there. Read in ops-transformer 600241a, where arch22 never sets needInit.
This script has not run on a card.

Fails with: the row of padding holds
"""

import cann_ops_transformer  # noqa: F401 (it registers the operators, and imports torch_npu)
import torch

torch.set_default_device("npu" if hasattr(torch, "npu") else "cpu")
ops = torch.ops.cann_ops_transformer
q, sinks = torch.zeros(1, 2, 64, 512).half(), torch.zeros(64)
ori_kv = torch.ones(1, 16, 1, 512).half()
both = dict(ori_mask_mode=4, ori_win_left=127, ori_win_right=0, seqused_q=torch.tensor([1]).int())
sizes = dict(batch_size=1, max_seqlen_q=2, max_seqlen_ori_kv=16)
metadata = ops.sparse_flash_mla_metadata(64, 1, 512, has_cmp_kv=False, **sizes, **both)
torch.full_like(q, 7)  # freed at once, so that the output gets memory that is not 0 by chance
out, _ = ops.sparse_flash_mla(q, ori_kv=ori_kv, sinks=sinks, metadata=metadata, **both)
value = out[0, 1, 0, 0].item()
assert value == 0, f"the row of padding holds {value}, not 0"
