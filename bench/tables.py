"""Markdown tables, which is the form in which every benchmark reports and docs/performance.md keeps its figures."""

from collections.abc import Sequence


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(names: Sequence[str], labels: int = 1) -> None:
    """The columns after the first `labels` hold numbers."""
    print_row(names)
    print("|---" * labels + "|---:" * (len(names) - labels) + "|", flush=True)
