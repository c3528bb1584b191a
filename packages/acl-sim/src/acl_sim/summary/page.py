"""The summary as one HTML file, with a plot of each card's memory over time."""

from __future__ import annotations

from html import escape

from acl_sim.summary import Summary
from acl_sim.summary.ledger import Card
from acl_sim.summary.text import card_lines, headline, note_lines, short_line, size

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 900, 320, 84, 16, 44
TICKS = 4
# The widest first, so that the others lie on top of it.
SERIES = {
    "used": ("In use on the card", "#d5dbe3"),
    "reserved": ("Reserved by PyTorch", "#8db4e2"),
    "allocated": ("Allocated to tensors", "#1f5fa8"),
}
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>acl-sim: memory over time</title>
<style>
body {{ font: 15px/1.5 sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }}
h1 {{ font-size: 1.4rem }} h1::first-letter {{ text-transform: uppercase }}
pre {{ white-space: pre-wrap }} svg {{ width: 100%; font-size: 12px }}
td {{ padding-right: 1rem; overflow-wrap: anywhere }}
td:first-child {{ text-align: right; white-space: nowrap }} caption {{ text-align: left }}
i {{ display: inline-block; width: .8em; height: .8em; margin: 0 .4em 0 1em }}
</style>
<h1>{headline}</h1>
{cards}
<pre>{notes}</pre>
</html>
"""


def as_page(summary: Summary) -> str:
    return PAGE.format(
        headline=escape(headline(summary)),
        cards="\n".join(_section(summary, card) for card in summary.cards),
        notes=escape("\n".join(note_lines(summary))),
    )


def _section(summary: Summary, card: Card) -> str:
    figures = escape("\n".join(card_lines(summary, card)))
    legend = "".join(
        f'<i style="background: {colour}"></i>{name}' for name, colour in SERIES.values()
    )
    rows = "".join(
        f"<tr><td>{size(each.bytes)}<td>{escape(short_line(each.line))}" for each in card.holders
    )
    table = f"<table><caption>Held at the peak</caption>{rows}</table>" if rows else ""
    return f"<h2>Card {card.card}</h2><pre>{figures}</pre>{_plot(card)}<p>{legend}</p>{table}"


def _plot(card: Card) -> str:
    if not card.timeline:
        return ""
    start = card.timeline[0].seconds
    duration = max(card.timeline[-1].seconds - start, 1e-3)
    # A small job would be a line along the floor.
    highest = card.capacity if 8 * card.peak_used > card.capacity else max(card.peak_used, 1)

    def x(seconds: float) -> float:
        return round(LEFT + (seconds - start) / duration * (WIDTH - LEFT - 24), 1)

    def y(count: float) -> float:
        return round(HEIGHT - BOTTOM - count / highest * (HEIGHT - BOTTOM - TOP), 1)

    shapes = []
    for field, (_, colour) in SERIES.items():
        steps = "".join(f"H{x(each.seconds)}V{y(getattr(each, field))}" for each in card.timeline)
        shapes.append(
            f'<path d="M{LEFT},{y(0)}{steps}V{y(0)}Z" fill="{colour}" stroke="{colour}"/>'
        )
    for tick in range(TICKS + 1):
        count, seconds = highest * tick // TICKS, start + duration * tick / TICKS
        shapes += [
            f'<path d="M{LEFT},{y(count)}H{x(start + duration)}" stroke="#0003"/>',
            f'<text x="{LEFT - 6}" y="{y(count) + 4}" text-anchor="end">{size(count)}</text>',
            f'<text x="{x(seconds)}" y="{y(0) + 18}" text-anchor="middle">{seconds:.1f} s</text>',
        ]
    if highest == card.capacity:
        shapes += [
            f'<path d="M{LEFT},{TOP}H{x(start + duration)}" stroke="#b3261e" stroke-width="2"/>',
            f'<text x="{LEFT}" y="{TOP - 5}" fill="#b3261e">Capacity</text>',
        ]
    caption = "Time on the simulator, which says nothing of a card's speed"
    shapes.append(f'<text x="{WIDTH / 2}" y="{HEIGHT - 6}" text-anchor="middle">{caption}</text>')
    label = f"The memory of card {card.card} over time"
    opening = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}">'
    return f"{opening}{''.join(shapes)}</svg>"
