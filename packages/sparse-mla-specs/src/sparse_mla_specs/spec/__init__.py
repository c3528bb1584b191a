"""The operator's signature, and what makes a call valid."""
