"""Markdown tables, which is the form in which every benchmark reports and docs/performance.md keeps its figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


def row_text(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def print_row(cells: Sequence[str]) -> None:
    print(row_text(cells), flush=True)


def print_header(names: Sequence[str], labels: int = 1) -> None:
    """The columns after the first `labels` hold numbers."""
    print_row(names)
    print("|---" * labels + "|---:" * (len(names) - labels) + "|", flush=True)


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        numbers = [any(re.match(r"\**\d", row[at]) for row in self.rows) for at in range(len(self.header))]
        rule = "".join("|---:" if is_number else "|---" for is_number in numbers) + "|"
        return "\n".join([row_text(self.header), rule, *map(row_text, self.rows)])


def last_table(text: str) -> Table | None:
    """Lines that are not part of a table, such as warnings between its rows, are passed over."""
    table = None
    before: list[str] = []
    for line in (line.strip() for line in text.splitlines() if line.startswith("|")):
        cells = [cell.strip() for cell in line[1:-1].split("|")]
        if all(re.fullmatch(r":?-{3,}:?", cell) for cell in cells):
            table = Table(before, [])
        elif table:
            table.rows.append(cells)
        before = cells
    return table
