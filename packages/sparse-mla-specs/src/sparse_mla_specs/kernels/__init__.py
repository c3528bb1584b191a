"""The kernels that the suite can test."""
