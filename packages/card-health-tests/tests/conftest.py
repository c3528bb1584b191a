import os

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # these tests use torch on the CPU
