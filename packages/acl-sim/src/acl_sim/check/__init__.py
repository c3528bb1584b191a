"""What becomes of the findings of `--check`: collecting, suppressing, and failing tests."""
