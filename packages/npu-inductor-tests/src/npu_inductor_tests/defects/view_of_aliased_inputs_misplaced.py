"""A returned view of one of two aliased inputs is rebuilt from the wrong base.

Fails with: incorrect out shape
"""

import torch


def program(table, row):
    table.add_(1)
    return row.narrow(0, 6, 17)


table = torch.ones(4, 33)
torch.compile(program, backend="aot_eager")(table, table[0])
