"""The aclnn operators that are modelled. `signature.py` explains the rows."""

from acl_sim.operators import (
    activations,
    attention,
    elementwise,
    images,
    indexing,
    linear,
    lists,
    losses,
    movement,
    normalisation,
    random,
    reductions,
)

_ROWS = [
    *activations.ROWS,
    *attention.ROWS,
    *elementwise.ROWS,
    *images.ROWS,
    *indexing.ROWS,
    *linear.ROWS,
    *lists.ROWS,
    *losses.ROWS,
    *movement.ROWS,
    *normalisation.ROWS,
    *random.ROWS,
    *reductions.ROWS,
]
OPERATORS = {operator.name: operator for row in _ROWS for operator in row}
