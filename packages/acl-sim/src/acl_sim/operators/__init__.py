"""The operators that are modelled. `signature.py` explains the rows."""

from acl_sim.operators.general import (
    activations,
    attention,
    compiled,
    elementwise,
    images,
    indexing,
    linear,
    lists,
    losses,
    movement,
    normalisation,
    random,
    recurrent,
    reductions,
)
from acl_sim.operators.row import sim
from acl_sim.operators.serving import (
    atb,
    caches,
    grouped,
    inference,
    products,
    quantisation,
    rotary,
    routing,
    selection,
    sequences,
)
from acl_sim.operators.signature import ABSENT, Kernels, op

__all__ = ["ABSENT", "OPERATORS", "Kernels", "op", "sim"]

_ROWS = [
    *activations.ROWS,
    *attention.ROWS,
    *compiled.ROWS,
    *elementwise.ROWS,
    *images.ROWS,
    *indexing.ROWS,
    *linear.ROWS,
    *lists.ROWS,
    *losses.ROWS,
    *movement.ROWS,
    *normalisation.ROWS,
    *random.ROWS,
    *recurrent.ROWS,
    *reductions.ROWS,
    *atb.ROWS,
    *caches.ROWS,
    *grouped.ROWS,
    *inference.ROWS,
    *products.ROWS,
    *quantisation.ROWS,
    *rotary.ROWS,
    *routing.ROWS,
    *selection.ROWS,
    *sequences.ROWS,
]
OPERATORS = {operator.name: operator for row in _ROWS for operator in row}
if len(OPERATORS) < sum(map(len, _ROWS)):
    raise ValueError("two rows of the operator table have the same name")
