"""What runs inside a worker process: pytest, its fixtures and the device probe."""
