"""Qualifies the memory, arithmetic and speed of each card."""
