"""Makes calls that a card refuses and calls that it takes, and prints each one's error or None."""

import ctypes
import json
import os

import torch
import torch_npu
from torch.nn import functional


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


def attend(mask=None, size=16, **options):
    q = ones(2, 4, 8, size, dtype=torch.float16)
    mask = None if mask is None else ones(*mask, dtype=torch.bool)
    return torch_npu.npu_fusion_attention(q, q, q, 4, "BNSD", atten_mask=mask, **options)


def attend_pages(lengths, table_shape):
    query, cache = ones(3, 2, 16, dtype=torch.float16), ones(4, 16, 32, dtype=torch.float16)
    return torch_npu.npu_fused_infer_attention_score(
        *(query, cache, cache),
        block_table=ones(*table_shape, dtype=torch.int32),
        block_size=16,
        input_layout="TND",
        actual_seq_lengths=[1, 2, 3],
        actual_seq_lengths_kv=lengths,
        num_heads=2,
    )


def reversed_copy(rank):
    return ones(*[2] * rank).permute(*reversed(range(rank))).contiguous()


def captured(call):
    with torch.npu.graph(torch.npu.NPUGraph()):
        errors["in a capture"] = error_of(call, waits=False)
        whole + whole


def error_of(call, waits=True):
    try:
        call()
    except RuntimeError as error:
        return " ".join(str(error).split())
    if waits:
        torch.npu.synchronize()  # outside the `try`: no refusal may come this late
    return None


def workspace_of_add(dtype, alpha, strides=(2, 1), shortfall=0):
    """The size that aclnnAdd asks for, and the status of a launch with `shortfall` bytes fewer."""
    api, pair = ctypes.CDLL("libopapi.so"), ctypes.c_int64 * 2
    api.aclCreateTensor.restype = api.aclCreateScalar.restype = ctypes.c_void_p
    memory = torch.zeros(4, 4096, dtype=torch.uint8).npu()
    pointer, long = ctypes.c_void_p, ctypes.c_int64
    x, y, out = (
        pointer(
            api.aclCreateTensor(
                pair(2, 2),
                long(2),
                dtype,
                pair(*each),
                long(0),
                2,
                pair(2, 2),
                long(2),
                pointer(row.data_ptr()),
            )
        )
        for row, each in zip(memory, [strides, (2, 1), (2, 1)], strict=False)
    )
    scalar = pointer(api.aclCreateScalar(ctypes.byref(long(alpha)), 9))
    size, executor = ctypes.c_uint64(), pointer()
    assert (
        api.aclnnAddGetWorkspaceSize(x, y, scalar, out, ctypes.byref(size), ctypes.byref(executor))
        == 0
    )
    stream = pointer(torch.npu.current_stream().npu_stream)
    status = api.aclnnAdd(
        pointer(memory[3].data_ptr()), long(size.value - shortfall), executor, stream
    )
    torch.npu.synchronize()
    return size.value, status


whole, rows = ones(2, 2, dtype=torch.int32), torch.tensor([1, 0]).npu()
strict = os.environ.get("ACL_SIM_LENIENT") != "1"
CALLS = {
    "max of int32": lambda: whole.max(dim=1),
    "max of int32 again": lambda: whole.max(dim=1),
    "max of int64": lambda: whole.long().max(dim=1),
    "product of int32": lambda: whole @ whole,
    "index of complex64": lambda: ones(2, 2, dtype=torch.complex64)[rows],
    "relu of uint8": lambda: ones(2, dtype=torch.uint8).relu(),
    "silu of bfloat16": lambda: functional.silu(ones(2, dtype=torch.bfloat16)),
    "add at rank 9": lambda: ones(*[2] * 9) + ones(*[2] * 9),
    "copy at rank 8": lambda: reversed_copy(8),
    "copy at rank 9": lambda: reversed_copy(9),
    "padding mask": lambda: attend((2, 1, 1, 8)),
    "whole mask": lambda: attend((2, 1, 8, 8)),
    "small causal mask": lambda: attend((8, 8), sparse_mode=3),
    "large heads": lambda: attend(size=784),
    "prefix": lambda: attend((2, 1, 8, 8), sparse_mode=5, prefix=[2, 2]),
    "window of floats": lambda: torch.hann_window(8, dtype=torch.float32, device="npu"),
    "put float32 into float16": lambda: ones(2, dtype=torch.half).index_put_([rows], ones(2)),
    "unlike weight and bias": lambda: functional.layer_norm(ones(2), [2], ones(2), ones(2).half()),
    "silu at rank 9": lambda: functional.silu(ones(*[2] * 9)),
    "whole table": lambda: attend_pages([9, 9, 9], (3, 1)),
    "chunks": lambda: torch._chunk_cat([ones(4, 2), ones(2, 3)], 0, 2),
}
# Under --lenient these would fail in their kernels.
CALLS_WITH_NO_RESULT = {
    "product of unlike shapes": lambda: torch.bmm(ones(1, 2, 3), ones(1, 2, 3)),
    "window of integers": lambda: torch.hann_window(8, device="npu"),
    "sigmoid_ of int32": lambda: whole.clone().sigmoid_(),
    "exp_ of int64": lambda: whole.long().exp_(),
    "argmin of nothing": lambda: ones(3, 0).argmin(1),
    "short gamma": lambda: torch_npu.npu_rms_norm(ones(2, 8), ones(4)),
    "wrong channels": lambda: functional.conv2d(ones(1, 3, 8, 8), ones(4, 2, 3, 3)),
    "short lengths": lambda: attend_pages([9, 9], (3, 1)),
    "short table": lambda: attend_pages([9, 9, 9], (2, 1)),
    "narrow table": lambda: attend_pages([9, 9, 17], (3, 1)),
}
CALLS |= CALLS_WITH_NO_RESULT if strict else {}
torch.npu.set_compile_mode(jit_compile=False)
torch.npu.config.allow_internal_format = False
errors = {name: error_of(call) for name, call in CALLS.items()}
captured(lambda: whole @ whole)
FLOAT32, BFLOAT16 = 0, 27
workspaces = {
    "plain": workspace_of_add(FLOAT32, 2),
    "strided": workspace_of_add(FLOAT32, 2, (1, 2)),
}
if not errors["silu of bfloat16"]:
    workspaces["bfloat16"] = workspace_of_add(BFLOAT16, 2)
    workspaces["too small"] = workspace_of_add(FLOAT32, 2, (1, 2), shortfall=1)
print("\n" + json.dumps({"errors": errors, "workspaces": workspaces}))
