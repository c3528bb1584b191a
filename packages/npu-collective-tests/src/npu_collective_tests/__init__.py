"""Qualifies HCCL collectives and the links between cards."""
