"""The hooks behind the TTK plugin."""
