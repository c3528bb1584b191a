"""TestSpec adapter for SparseFlashMla: the file to hand to TTK's --plugin.

TTK runs this file by its path, outside any package, so every import here is absolute.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any, ClassVar


def _hook(stage: str, name: str) -> Callable[..., Any]:
    module = f"sparse_mla_specs.ttk.{stage}"
    try:
        hook: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        # TTK logs this one message and goes on without the plugin, so it has to say everything.
        raise RuntimeError(
            f"cannot load the SparseFlashMla plugin in {sys.executable}; stage={stage}; "
            f"module={module}; original error: {type(error).__name__}: {error}"
        ) from error
    return hook


class SparseFlashMlaSpec:
    golden = staticmethod(_hook("golden", "golden"))
    customize_inputs = staticmethod(_hook("inputs", "customize_inputs"))
    npu_preprocess = staticmethod(_hook("npu_preprocess", "npu_preprocess"))
    compare = staticmethod(_hook("compare", "compare"))
    # TTK uses this in place of `compare` if an output is None, as in an aclnn row without the LSE.
    # A purely relative standard would fail right kernels on the outputs near zero.
    tolerance: ClassVar[dict[str, dict[str, str]]] = {
        dtype: {"standard": "mix_tolerance"} for dtype in ("float16", "bfloat16")
    }


class AclnnSparseFlashMlaSpec(SparseFlashMlaSpec):
    golden = staticmethod(_hook("golden", "aclnn_golden"))
    customize_inputs = staticmethod(_hook("inputs", "aclnn_customize_inputs"))
    npu_preprocess = staticmethod(_hook("npu_preprocess", "aclnn_npu_preprocess"))


class SparseFlashMlaMetadataSpec:
    customize_inputs = staticmethod(_hook("metadata_inputs", "customize_inputs"))


class _OperatorSpec:
    def __init_subclass__(cls, operator: str) -> None:
        hooks = _hook("operator_hooks", "OperatorHooks")(operator)
        for name in ("golden", "customize_inputs", "npu_preprocess", "compare"):
            setattr(cls, name, staticmethod(getattr(hooks, name)))


class IndexerSpec(_OperatorSpec, operator="quant_lightning_indexer"): ...


class CompressorSpec(_OperatorSpec, operator="compressor"): ...


class KvQuantSharedKvSpec(_OperatorSpec, operator="kv_quant_sparse_attn_sharedkv"): ...


class MixedQuantSpec(_OperatorSpec, operator="mixed_quant_sparse_flash_mla"): ...


# TTK reads this from the source, so it must stay a literal. It is last because it replaces the
# module's own `__spec__`, which imports consult.
__spec__ = {  # type: ignore[assignment]
    "torch.ops.cann_ops_transformer.sparse_flash_mla": "SparseFlashMlaSpec",
    "torch.ops.cann_ops_transformer.sparse_flash_mla_metadata": "SparseFlashMlaMetadataSpec",
    "aclnnSparseFlashMla": "AclnnSparseFlashMlaSpec",
    "torch.ops._C_ascend.npu_vllm_quant_lightning_indexer": "IndexerSpec",
    "torch.ops._C_ascend.compressor": "CompressorSpec",
    "torch.ops._C_ascend.npu_kv_quant_sparse_attn_sharedkv": "KvQuantSharedKvSpec",
    "torch.ops.cann_ops_transformer.mixed_quant_sparse_flash_mla": "MixedQuantSpec",
}
