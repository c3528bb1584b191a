"""The operators behind PyTorch's own functions, and training attention."""
