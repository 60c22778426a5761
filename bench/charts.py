"""Draws a table of figures as SVG. Each chart has its own background, so it is readable on a light or a dark page."""

import math
import re
from dataclasses import dataclass
from html import escape

from tables import Table

WIDTH, MARGIN, TOP, LINE = 760, 16, 48, 18
LETTER = 6.8  # a generous width of one, as SVG cannot measure text
STYLE = """<style>
svg { --page: #fff; --ink: #1f2328; --ours: #0969da; --other: #8c959f; --rule: #d8dee4 }
@media (prefers-color-scheme: dark) {
  svg { --page: #0d1117; --ink: #e6edf3; --ours: #4493f8; --other: #6e7681; --rule: #30363d }
}
text { font: 12px system-ui, sans-serif; fill: var(--ink) }
.title { font-size: 14px; font-weight: 600 }
.page { fill: var(--page) } .ours { fill: var(--ours) } .other { fill: var(--other) } .rule { fill: var(--rule) }
</style>"""


def plain(cell: str) -> str:
    return re.sub(r"[*`]", "", cell)


def figure(cell: str) -> str:
    """The number with which a cell starts, as it is written, or nothing."""
    found = re.match(r"\d(?:[\d,.]*\d)?", plain(cell))
    return found[0] if found else ""


def value(cell: str) -> float:
    return float(figure(cell).replace(",", ""))


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{more}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, kind: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.0f}" rx="2" class="{kind}"/>'


def label(left: float, y: float, words: str) -> str:
    return text(left - 8, y + 11, words, ' text-anchor="end"')


def document(title: str, height: float, shapes: list[str]) -> str:
    size = f'width="{WIDTH}" height="{height:.0f}" viewBox="0 0 {WIDTH} {height:.0f}"'
    head = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">', f"<title>{escape(title)}</title>", STYLE]
    page = [box(0, 0, WIDTH, height, "page"), text(MARGIN, 26, title, ' class="title"')]
    return "\n".join([*head, *page, *shapes, "</svg>", ""])


@dataclass(frozen=True)
class Bars:
    """A bar from zero for each row and each of the columns whose names match. Grey ones are not downpour's."""

    title: str
    columns: str
    labels: int = 1  # how many of the first columns name a row
    has_peers: bool = True

    def draw(self, table: Table) -> str:
        chosen = [at for at, name in enumerate(table.header) if re.fullmatch(self.columns, name)]
        groups = []
        for row in table.rows:
            bars = [(row[at], table.header[at] if len(chosen) > 1 else "") for at in chosen if figure(row[at])]
            if bars:
                groups.append((plain(": ".join(row[: self.labels])), bars))
        left = MARGIN + 8 + LETTER * max(len(name) for name, _ in groups)
        captions = [(value(cell), f"{figure(cell)} {series}") for _, bars in groups for cell, series in bars]
        scale = min((WIDTH - MARGIN - left - LETTER * len(words)) / size for size, words in captions if size)
        shapes, y = [], TOP
        for name, bars in groups:
            shapes.append(label(left, y, name))
            for cell, series in bars:
                is_ours = "downpour" in name + series or not self.has_peers
                length = max(1, value(cell) * scale)
                shapes.append(box(left, y, length, 14, "ours" if is_ours else "other"))
                shapes.append(text(left + length + 6, y + 11, f"{figure(cell)} {series}".strip()))
                y += LINE
            y += 10 if len(chosen) > 1 else 2
        return document(self.title, y + 10, shapes)


@dataclass(frozen=True)
class Spread:
    """On a logarithmic axis, a dot for one column and a line over it and all later ones."""

    title: str
    column: str

    def draw(self, table: Table) -> str:
        first = table.header.index(self.column)
        rows = {plain(row[0]): [math.log10(value(it)) for it in row[first:] if figure(it)] for row in table.rows}
        low, high = math.floor(min(map(min, rows.values()))), math.ceil(max(map(max, rows.values())))
        left, bottom = MARGIN + 8 + LETTER * max(map(len, rows)), TOP + LINE * (len(rows) + 1)

        def x(power: float) -> float:
            return left + (power - low) * (WIDTH - 2 * MARGIN - left) / max(1, high - low)

        shapes = []
        for power in range(low, high + 1):
            shapes.append(box(x(power), TOP + LINE, 1, bottom - TOP - LINE, "rule"))
            shapes += [text(x(power), y, f"{10**power:,g}", ' text-anchor="middle"') for y in (TOP + 10, bottom + 16)]
        for line, (name, powers) in enumerate(rows.items(), 1):
            y = TOP + LINE * line
            shapes += [label(left, y, name), box(x(min(powers)), y + 5, x(max(powers)) - x(min(powers)), 4, "other")]
            shapes.append(f'<circle cx="{x(powers[0]):.1f}" cy="{y + 7}" r="4.5" class="ours"/>')
        return document(self.title, bottom + 28, shapes)
