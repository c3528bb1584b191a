"""Where the modules of release 0.1.0 are now."""

_GENERAL = """
    activations attention compiled elementwise images indexing linear lists losses movement
    normalisation random recurrent reductions
"""
MOVES = {"inference": "serving.inference", **{name: f"general.{name}" for name in _GENERAL.split()}}
