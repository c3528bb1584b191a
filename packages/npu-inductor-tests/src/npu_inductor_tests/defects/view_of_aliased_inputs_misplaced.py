"""A returned view of one of two aliased inputs is rebuilt from the wrong base.

Fails with: the view holds other elements
"""

import torch


def program(table, even_columns):
    table.add_(1)
    return even_columns.narrow(1, 2, 2)


table = torch.arange(32.0).view(4, 8).clone()
view = torch.compile(program, backend="aot_eager")(table, table[:, ::2])
assert view.equal(table[:, 4::2]), f"the view holds other elements: {view}"
