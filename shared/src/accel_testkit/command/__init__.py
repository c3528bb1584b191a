"""The command lines: the one that suites share, and `accel-testkit`."""
