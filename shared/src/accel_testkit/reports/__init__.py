"""Results files: reading, merging and comparing them, and the reports made from them."""
