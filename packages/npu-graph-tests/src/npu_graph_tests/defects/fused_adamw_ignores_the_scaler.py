"""Under torch.amp.GradScaler, the fused AdamW takes a step whose gradient overflowed.

Fails with: the weights became
"""

import torch

weight = torch.ones(4, device="npu", requires_grad=True)
optimiser, scaler = torch.optim.AdamW([weight], fused=True), torch.amp.GradScaler("npu")
scaler.scale((weight * 1e38).sum()).backward()
scaler.step(optimiser)
assert weight.cpu().tolist() == [1.0] * 4, f"the weights became {weight.cpu().tolist()}"
