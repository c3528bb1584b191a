"""torch_npu finds aclrtMallocAlign32 past a preloaded library. This needs a C compiler.

Fails with: the hook saw no allocation
"""

import os
import subprocess
import sys
import tempfile

HOOK = "void _exit(int); int aclrtMallocAlign32() { _exit(42); }"
with tempfile.TemporaryDirectory() as folder:
    library = f"{folder}/hook.so"
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compiler, input=HOOK, text=True, check=True)
    os.environ["LD_PRELOAD"] = f"{library} {os.environ.get('LD_PRELOAD', '')}"
    os.environ["PYTORCH_NPU_ALLOC_CONF"] = "expandable_segments:False"
    status = subprocess.call([sys.executable, "-c", "import torch; torch.empty(4, device='npu')"])
assert status != 0, "the hook saw no allocation"
assert status == 42, "the program failed"
