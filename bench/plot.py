"""Rows as an SVG: for each, how Airlock stands to its peer, and where the target is."""

import math
from html import escape

import table
from rows import Row

WIDTH, LEFT, RIGHT, RATIOS, TOP, STEP = 1180, 375, 835, 915, 84, 22
WORST, BEST = 1 / 16, 32
TICKS = (1 / 16, 1 / 4, 1, 4, 16)
COLOURS = {"met": "#1a7f37", "MISSED": "#cf222e", "FAILED": "#cf222e"}
GREY = "#656d76"


def advantage(row: Row, ratio: float) -> float:
    """How many times better than the peer that ratio is."""
    more_is_better = row.target is not None and row.target.relation == "at least"
    return ratio if more_is_better else 1 / ratio


def x_of(times_better: float) -> float:
    share = math.log(times_better / WORST) / math.log(BEST / WORST)
    return round(LEFT + (RIGHT - LEFT) * min(max(share, 0), 1), 1)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#1f2328") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def bar(row: Row, y: int) -> list[str]:
    assert row.peer and row.target
    ratio, bound = row.ours.median / row.peer.median, row.target.bound
    if row.by == "difference":
        bound = 1 + bound / row.peer.median
    colour = COLOURS[row.verdict]
    start, end = sorted((x_of(1), x_of(advantage(row, ratio))))
    width = max(round(end - start, 1), 1)
    return [
        text(LEFT - 12, y + 4, row.name, "end"),
        f'<rect x="{start}" y="{y - 6}" width="{width}" height="12" fill="{colour}"/>',
        upright(x_of(advantage(row, bound)), y - 9, y + 9, "#1f2328", 2),
        text(RATIOS, y + 4, table.figure(row), "end", colour),
        text(RATIOS + 16, y + 4, row.beside, colour=GREY),
    ]


def can_be_drawn(row: Row) -> bool:
    if row.target is None or row.peer is None or row.figure is None:
        return False
    return row.ours.median > 0 and row.peer.median > 0


def draw(rows: list[Row], hardware: str) -> str:
    drawn = list(filter(can_be_drawn, rows))
    bottom = TOP + STEP * len(drawn)
    legend = "Further right is better. The black mark is the target: green meets it, red misses it."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 8}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(8, 20, f"Airlock beside its peers. {hardware}"),
        text(8, 40, legend, colour=GREY),
        text(RATIOS, TOP - 16, "Ratio", "end", GREY),
        text(RATIOS + 16, TOP - 16, "Beside", colour=GREY),
    ]
    for tick in TICKS:
        times = f"{max(tick, 1 / tick):g}x {'better' if tick > 1 else 'worse'}"
        parts.append(upright(x_of(tick), TOP - 10, bottom, GREY if tick == 1 else "#d0d7de"))
        parts.append(text(x_of(tick), TOP - 16, "the peer" if tick == 1 else times, "middle", GREY))
    for index, row in enumerate(drawn):
        parts += bar(row, TOP + STEP * index + STEP // 2 - 4)
    return "\n".join([*parts, "</svg>", ""])
