"""Small generated programs: drawing them, trying them, and shrinking those that fail."""
