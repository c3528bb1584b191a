"""Runs Triton kernels on simulated cards, with triton-ascend's interpreter. Nothing is public."""
