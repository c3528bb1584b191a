"""A program that calls ACL itself, and holds what a hook answers against what must be true."""
