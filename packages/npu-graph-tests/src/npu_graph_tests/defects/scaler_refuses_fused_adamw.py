"""torch_npu's GradScaler cannot step torch's fused AdamW.

Fails with: unexpected keyword argument 'grad_scaler'
"""

import torch

weight = torch.ones(4, device="npu", requires_grad=True)
optimiser, scaler = torch.optim.AdamW([weight], fused=True), torch.npu.amp.GradScaler()
scaler.scale((weight * 2).sum()).backward()
scaler.step(optimiser)
