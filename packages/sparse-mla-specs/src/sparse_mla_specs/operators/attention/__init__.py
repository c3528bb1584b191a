"""Attention as servers call it: other signatures, and caches in FP8."""
