"""Evaluates a kernel's source on NumPy and on simulated memory."""
