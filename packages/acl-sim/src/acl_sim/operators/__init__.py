"""The aclnn operators that are modelled. `signature.py` explains the rows."""

from acl_sim.operators import elementwise, linear, movement, networks, random, reductions

_TABLES = (elementwise, linear, movement, networks, random, reductions)
OPERATORS = {each.name: each for table in _TABLES for row in table.ROWS for each in row}
