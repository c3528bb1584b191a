"""The float32 golden."""
