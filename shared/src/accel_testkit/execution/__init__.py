"""Choosing cases, and running them in supervised workers on each card."""
