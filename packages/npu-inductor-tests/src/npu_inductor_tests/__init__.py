"""Checks what torch.compile generates for indirect memory access."""
