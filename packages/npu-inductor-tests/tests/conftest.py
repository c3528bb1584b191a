import os

# Otherwise `import torch` loads torch_npu, which fails wherever CANN is missing.
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
