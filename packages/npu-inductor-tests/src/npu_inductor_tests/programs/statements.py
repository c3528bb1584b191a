"""The kinds of line that a program is made of, by family. `drawing` fills in the fields."""

# A name that ends in `_` works in place. The first tensor that a line names is its table.
OPERATIONS = {
    "view": {
        "transpose": "{table}.transpose(0, -1)",
        "narrow": "{table}.narrow({dim}, {start}, {count})",
        "stride": "{table}[..., ::2]",
        "select": "{table}.select({dim}, {start})",
        "expand": "{table}.expand(2, *{shape})",
        "diagonal": "{table}.diagonal()",
    },
    "read": {
        "gather": "{table}.gather({dim}, {elements})",
        "index": "{table}[{colons}{slices}]",
        "index_select": "{table}.index_select({dim}, {slices})",
        "embedding": "torch.nn.functional.embedding({rows}, {table})",
        "take_along_dim": "{table}.take_along_dim({elements}, {dim})",
    },
    "write": {
        "scatter": "{table}.scatter({dim}, {distinct_elements}, {source})",
        "scatter_value": "{table}.scatter({dim}, {elements}, -3)",
        "scatter_add": "{table}.scatter_add({dim}, {elements}, {source})",
        "scatter_reduce": "{table}.scatter_reduce({dim}, {elements}, {source}, 'amax')",
        "index_put": "{table}.index_put(({distinct_rows},), {row_source})",
        "index_put_accumulate": "{table}.index_put(({rows},), {row_source}, True)",
        "index_add": "{table}.index_add({dim}, {slices}, {source})",
        "index_copy": "{table}.index_copy({dim}, {distinct_slices}, {source})",
        "index_fill": "{table}.index_fill({dim}, {slices}, -5)",
    },
    "write to a view": {
        "slice_scatter": "{table}.slice_scatter({source}, {dim}, {start}, {end})",
        "slice_scatter_by_twos": "{table}.slice_scatter({halved_source}, {dim}, step=2)",
        "select_scatter": "{table}.select_scatter({slice_source}, {dim}, {start})",
        "diagonal_scatter": "{table}.diagonal_scatter({diagonal_source})",
    },
    "write in place": {
        "scatter_": "{table}.scatter_({dim}, {distinct_elements}, {source})",
        "scatter_add_": "{table}.scatter_add_({dim}, {elements}, {source})",
        "index_put_": "{table}.index_put_(({distinct_rows},), {row_source})",
        "index_add_": "{table}.index_add_({dim}, {slices}, {source})",
        "index_copy_": "{table}.index_copy_({dim}, {distinct_slices}, {source})",
    },
    "change": {
        "zero_": "{table}.zero_()",
        "add_": "{table}.add_(1)",
        "mul_": "{table}.mul_(-2)",
        "copy_": "{table}.copy_({twin})",
        "subtract_": "{table}.sub_({twin})",
        "assign_": "{table}[{colons}{start}:{end}] = {source}",
        "change_index_": "{used_index}.zero_()",
    },
    # Eager reads all of the table before it writes, or reads only what it does not write.
    "change from itself": {
        "shift_": "{table}[{colons}1:] = {table}[{colons}:-1].clone()",
        "add_neighbour_": "{table}[{colons}1:] = {table}[{colons}1:] + {table}[{colons}:-1]",
        "reverse_": "{table}.copy_({table}.flip({dim}))",
        "transpose_": "{table}.copy_({table}.transpose(0, -1).clone())",
        "copy_odd_to_even_": "{table}[{colons}:-1:2].copy_({table}[{colons}1::2])",
        "permute_": "{table}[{permutation}] = {table}.clone()",
    },
    "pointwise": {
        "clone": "{table}.clone()",
        "scale": "{table} * 2 - 1",
        "add": "{table} + {twin}",
    },
    "read in another order": {
        "flip": "{table}.flip({dim})",
        "roll": "{table}.roll(1, {dim})",
        "flatten_transposed": "{table}.transpose(0, -1).flatten() + 1",
        "subtract_neighbour": "{table}[{colons}1:] - {table}[{colons}:-1]",
    },
    "reduction": {
        "sum": "({table} + 1).sum({dim})",
        "amax": "(-{table}).amax({dim}, keepdim=True)",
    },
}
FAMILY_OF = {name: family for family, rows in OPERATIONS.items() for name in rows}
INDIRECT_FAMILIES = ("read", "write", "write in place")
COPYING_WRITES = ("write", "write to a view")
