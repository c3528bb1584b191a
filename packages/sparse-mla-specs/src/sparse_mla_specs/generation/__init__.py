"""Making inputs for a case."""
