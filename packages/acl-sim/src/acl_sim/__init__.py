"""CANN's C interface on host memory, so that the real torch_npu runs with no NPU.

PYTEST_DONT_REWRITE: acl_sim_triton.pth imports this before pytest starts, and pytest would warn.
"""

from acl_sim.activation import activate, as_new_job, command_prefix, is_active
from acl_sim.errors import SimulatorError

__all__ = ["SimulatorError", "activate", "as_new_job", "command_prefix", "is_active"]
