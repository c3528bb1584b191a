"""Qualifies graph capture, streams and events of torch_npu and CANN."""
