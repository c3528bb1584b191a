"""The simulated node as its operator sees it: device files, DCMI, npu-smi and hccn_tool."""
