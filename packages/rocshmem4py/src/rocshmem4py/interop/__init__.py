"""Adapters for frameworks. Each imports its framework only when it is called."""
