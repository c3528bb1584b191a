"""The metadata operator, which divides the work among cores."""
