"""On one thread, beside float32 matmul: the goldens' rates, and the indexer's memory."""

import os
import subprocess
import sys
from collections.abc import Callable

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch
from golden import DEPTH, HEADS, KEYS, MATRIX, resident, seconds

import sparse_mla_specs as mla
from sparse_mla_specs.operators.indexer.trials import indexer_case

QUERIES, INDEX_QUERIES, CONTEXT = 512, 64, 131072
ROUNDS = 3
# MKL takes no notice of this on AMD processors, where it chooses its own code.
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def share_of_matmul(work: Callable[[], object], operations: int) -> float:
    matrix = torch.randn(MATRIX, MATRIX)
    rounds = [(seconds(lambda: matrix @ matrix), seconds(work)) for _ in range(ROUNDS)]
    peer, own = map(min, zip(*rounds, strict=True))
    return float(operations / own / (2 * MATRIX**3 / peer))


def report(name: str, value: float, target: str, met: bool) -> bool:
    print(f"{name:46} {value:7.2f}   target {target:7} {'met' if met else 'MISSED'}", flush=True)
    return met


def attention(name: str, target: float, operator: str | None = None) -> bool:
    case = mla.make_case("prefill", "CSA", [QUERIES], [QUERIES + 7168], heads=HEADS)
    operations = 4 * QUERIES * HEADS * KEYS * DEPTH
    if operator:
        form = mla.load_operator(operator)
        arguments = form.inputs(form.own_case(case))
        share = share_of_matmul(lambda: form.golden(arguments), operations)
    else:
        arguments = case.inputs()
        share = share_of_matmul(lambda: mla.sparse_flash_mla(**arguments), operations)
    return report(f"{name} over float32 matmul", share, f">= {target}", share >= target)


def indexer() -> bool:
    case = indexer_case("long", [INDEX_QUERIES], [CONTEXT], chip="a3")
    arguments = mla.load_operator("quant_lightning_indexer").inputs(case)
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")  # Resets it.
    before = resident("VmRSS")
    mla.compare_indices(mla.quant_lightning_indexer(**arguments)[0], arguments)
    memory = (resident("VmHWM") - before) / 2**20
    operations = 2 * INDEX_QUERIES * HEADS * (CONTEXT // 4) * 128
    share = share_of_matmul(lambda: mla.quant_lightning_indexer(**arguments), operations)
    is_small = report("indexer and its comparison, MiB", memory, "< 256", memory < 256)
    return report("indexer over float32 matmul", share, ">= 0.5", share >= 0.5) and is_small


def main() -> int:
    torch.set_num_threads(1)
    if sys.argv[1:] == ["avx2"]:
        return 0 if attention("attention, held to AVX2,", 0.7) else 1
    met = [
        indexer(),
        attention("attention", 0.7),
        attention("attention on an FP8 cache", 0.6, "kv_quant_sparse_attn_sharedkv"),
        subprocess.run([sys.executable, __file__, "avx2"], env=os.environ | AVX2).returncode == 0,
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
