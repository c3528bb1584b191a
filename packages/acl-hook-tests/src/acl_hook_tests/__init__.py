"""Shows whether LD_PRELOAD hooks see the ACL calls of torch_npu, and traces those calls."""

from accel_old_paths import keep_old_paths
from acl_hook_tests._old_paths import MOVES

keep_old_paths(__name__, MOVES)
