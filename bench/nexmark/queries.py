"""The streams and the queries of queries.toml, as each engine's script."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Enough that Flink runs for seconds, and few enough that all queries take about ten minutes.
DEFAULT_EVENTS = 6_000_000
# Queries without bids read only two events in 25, so they get this many times more.
SPARSE_FACTOR = 6

STREAMS = {
    "persons": "id LONG, name STRING, email STRING, card STRING, city STRING, state STRING, ts LONG, extra STRING",
    "auctions": """id LONG, item STRING, description STRING, opening LONG, reserve LONG, ts LONG, expires LONG,
        seller LONG, category LONG, extra STRING""",
    "bids": "auction LONG, bidder LONG, price LONG, channel STRING, url STRING, ts LONG, extra STRING",
}
DELAY = "INTERVAL '4' SECOND"
BANDS = {"low": "price < 10000", "mid": "price >= 10000 AND price < 1000000", "high": "price >= 1000000"}
FILTERS = ["", *(f" FILTER (WHERE {band})" for band in BANDS)]
FRAGMENTS = {
    "$bands": ", ".join(f"{condition} AS {band}" for band, condition in BANDS.items()),
    "$counts": ", ".join(
        f"COUNT({of}){only}" for of in ("*", "DISTINCT bidder", "DISTINCT auction") for only in FILTERS
    ),
}


def sql_columns(columns: str) -> dict[str, str]:
    """CQL's columns, with the types that Flink and DuckDB know."""
    return {name: kind.replace("LONG", "BIGINT") for name, kind in re.findall(r"(\w+) (\w+(?:\(.*?\))?)", columns)}


@dataclass(frozen=True)
class Query:
    name: str
    about: str
    reads: list[str]
    columns: str
    answer: str
    cql: str = ""
    flink: str = ""
    final: str = ""
    event_time: bool = False
    folders: dict[str, str] = field(default_factory=dict)  # the name of each level, and its pattern for `ts`

    def events(self, events: int) -> int:
        return events if "bids" in self.reads else events * SPARSE_FACTOR

    def cql_script(self) -> str:
        watermark = f", WATERMARK FOR ts AS ts - {DELAY}" if self.event_time else ""
        inputs = [
            f"CREATE INPUT STREAM {stream} ({STREAMS[stream]}{watermark})\n"
            f'  SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = "${{{stream}}}")'
            for stream in self.reads
        ]
        levels = "/".join(f"{name}={{ts:{pattern}}}" for name, pattern in self.folders.items())
        folders = f', folders = "{levels}"' if levels else ""
        output = (
            f"CREATE OUTPUT STREAM results ({self.columns})\n"
            f'  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${{output}}"{folders})'
        )
        *before, query = (self.cql or self.answer).split(";\n")
        return ";\n".join([*inputs, output, *before, f"INSERT INTO results {query};\n"])

    def flink_script(self, inputs: dict[str, Path]) -> str:
        def table(stream: str) -> str:
            columns = [f"`{name}` {kind}" for name, kind in sql_columns(STREAMS[stream]).items()]
            if self.event_time:
                columns += ["t AS TO_TIMESTAMP_LTZ(ts, 3)", f"WATERMARK FOR t AS t - {DELAY}"]
            options = f"'connector' = 'filesystem', 'format' = 'csv', 'path' = '{inputs[stream]}'"
            return f"CREATE TABLE {stream} ({', '.join(columns)}) WITH ({options})"

        return ";\n".join([*map(table, self.reads), self.flink or self.answer])


def load() -> dict[str, Query]:
    text = (HERE / "queries.toml").read_text()
    for name, fragment in FRAGMENTS.items():
        text = text.replace(name, fragment)
    return {name: Query(name, **fields) for name, fields in tomllib.loads(text).items()}


QUERIES = load()
