"""The table's rows whose bodies are functions, as a user's file of operators."""

from dataclasses import replace

from acl_sim.operators import OPERATORS

ROWS = [
    replace(row, replaces=True)
    for name, row in OPERATORS.items()
    if name.startswith("aclnn") and callable(row.body)
]
