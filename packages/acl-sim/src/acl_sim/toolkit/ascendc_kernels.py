"""The toolkit's `fla_npu`, a package of compiled kernels that vllm-ascend imports for every model.

No simulator can run them, so each can be imported, and fails by name when it is called.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import NoReturn


def _kernel(name: str) -> Callable[..., NoReturn]:
    if name.startswith("_"):
        raise AttributeError(name)

    def fail(*arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError(f"acl-sim: fla_npu.ops.ascendc.{name} is not modelled")

    return fail


ops = types.ModuleType(f"{__name__}.ops")
_kernels = types.ModuleType(f"{__name__}.ops.ascendc")
vars(ops)["ascendc"] = _kernels
vars(_kernels)["__getattr__"] = _kernel
sys.modules.update({ops.__name__: ops, _kernels.__name__: _kernels})
