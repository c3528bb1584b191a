"""Shows whether LD_PRELOAD hooks see the ACL calls of torch_npu, and traces those calls."""
