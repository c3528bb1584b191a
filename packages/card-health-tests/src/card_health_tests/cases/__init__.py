"""The cases. As a package, `pytest --pyargs` finds them."""
