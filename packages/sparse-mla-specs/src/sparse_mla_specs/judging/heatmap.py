"""Draws where in the output the errors are."""

from __future__ import annotations

import bisect
import math
from html import escape

from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d

MAX_ROWS, MAX_COLUMNS = 64, 128
# (Largest error over its bound, colour, legend). Blues pass.
_LEVELS = (
    (0.25, "#eff3ff", "0.25"),
    (0.5, "#bdd7e7", "0.5"),
    (1, "#6baed6", "1 (bound)"),
    (4, "#fdcc8a", "4"),
    (32, "#fc8d59", "32"),
    (1e300, "#d7301f", "more"),
    (math.inf, "#000000", "NaN, inf, or not 0"),
)
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 50, 640, 320


def heat_map(row_errors: Tensor, title: str = "") -> str:
    """Return an SVG of `Comparison.row_errors`. A cell shows the worst of the rows in it."""
    tokens, heads = row_errors.shape
    size = [min(heads, MAX_ROWS), min(tokens, MAX_COLUMNS)]
    cells = adaptive_max_pool2d(row_errors.T[None].double(), size)[0]
    limits = [limit for limit, _, _ in _LEVELS]
    paths = [""] * len(_LEVELS)
    for row, errors in enumerate(cells.tolist()):
        for column, error in enumerate(errors):
            paths[bisect.bisect_left(limits, error)] += f"M{column} {row}h1v1h-1z"

    right, bottom = _LEFT + _WIDTH, _TOP + _HEIGHT
    scale = f"scale({_WIDTH / size[1]} {_HEIGHT / size[0]})"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right + 20}" height="{bottom + 70}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LEFT, 20, title),
        _text(_LEFT, 40, "Error over its bound, by token (in q's storage order) and head"),
        f'<g transform="translate({_LEFT} {_TOP}) {scale}" shape-rendering="crispEdges">',
        *(
            f'<path fill="{colour}" d="{path}"/>'
            for (_, colour, _), path in zip(_LEVELS, paths, strict=True)
            if path
        ),
        "</g>",
        _text(_LEFT - 6, _TOP + 12, "head 0", "end"),
        _text(_LEFT - 6, bottom, f"head {heads - 1}", "end"),
        _text(_LEFT, bottom + 16, "token 0"),
        _text(right, bottom + 16, f"token {tokens - 1}", "end"),
    ]
    for number, (_, colour, legend) in enumerate(_LEVELS):
        x = _LEFT + 85 * number
        parts.append(f'<rect x="{x}" y="{bottom + 36}" width="14" height="14" fill="{colour}"/>')
        parts.append(_text(x + 18, bottom + 48, legend))
    return "\n".join([*parts, "</svg>\n"])


def _text(x: int, y: int, words: str, anchor: str = "start") -> str:
    printable = "".join(letter for letter in words if letter.isprintable())
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(printable)}</text>'
