#!/usr/bin/env python3
"""Puts a benchmark's table into docs/performance.md, and draws the page's charts from its tables."""

import argparse
import re
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from charts import Bars, Spread
from tables import Table, last_table

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"
BLOCK = re.compile(r"<!-- figures: ([\w-]+) -->\n(.*?)<!-- end -->", re.DOTALL)
FOLDED_ROWS = 24

CHARTS: dict[str, Bars | Spread | None] = {
    "yardstick": Bars("The five workloads: million lines a second", "downpour|Flink.*|Spark|Bytewax|DuckDB"),
    "other-data": None,
    "nexmark": Bars("Nexmark: downpour's rate as a multiple of Flink SQL's", "(?i)lead", has_peers=False),
    "latency": Bars("From TCP to TCP: p99 latency in milliseconds, where less is better", "p99, ms"),
    "spill": Bars("State of ten times the memory limit: rows a second", "Rows a second", labels=2),
    "breadth": Spread("Thousand rows or requests a second: the base case, and the range of all cases", "Base"),
    "shapes": None,
    "kafka": Bars("Kafka to Kafka: million records for a CPU second", "Million records for a CPU second", labels=2),
    "topologies": Bars("The acked word count: million words a second", "Million words a second"),
    "streams": Bars("Word counts in micro-batches: million lines a second", "downpour|Spark DStream"),
    "sinks": Bars("Each sink's rate as a share of its server's bulk tool's", "Share", has_peers=False),
    "cluster": Bars("The rate of two workers, in percent of one's with the same cores", "Share", has_peers=False),
}


def block(name: str, table: Table, files: dict[Path, str]) -> str:
    """Adds the table's chart to `files`, and returns their part of the page."""
    text = table.markdown()
    if len(table.rows) > FOLDED_ROWS:
        text = f"<details><summary>The figures</summary>\n\n{text}\n\n</details>"
    if chart := CHARTS[name]:
        files[PAGE.parent / f"images/{name}.svg"] = chart.draw(table)
        text = f"![{chart.title}](images/{name}.svg)\n\n{text}"
    return f"<!-- figures: {name} -->\n\n{text}\n\n<!-- end -->"


def new_table() -> Table:
    table = last_table(sys.stdin.read())
    if not table or not table.rows:
        sys.exit("The input has no table.")
    if failed := [row[0] for row in table.rows if "failed" in row]:
        sys.exit(f"Nothing is published, as these failed: {', '.join(failed)}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=CHARTS, help="replace this table by the last on standard input")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a chart is out of date")
    args = parser.parse_args()
    new = {args.name: new_table()} if args.name else {}
    files: dict[Path, str] = {}

    def renewed(found: re.Match[str]) -> str:
        table = new.get(found[1]) or last_table(found[2])
        return block(found[1], table, files) if table else found[0]

    files[PAGE] = BLOCK.sub(renewed, PAGE.read_text())
    for path, text in files.items():
        if not path.exists() or path.read_text() != text:
            if args.check:
                sys.exit(f"{path} does not match the page's figures: run bench/publish.py")
            path.write_text(text)
            print(f"wrote {path}")


if __name__ == "__main__":
    main()
