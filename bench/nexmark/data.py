"""Writes the events, and checks an engine's output against DuckDB's answer."""

import hashlib
import shutil
import subprocess
from functools import cache
from pathlib import Path

import duckdb

import bench
from engines import HOME
from nexmark.queries import HERE, STREAMS, Query, sql_columns
from workloads import Workload

GENERATOR = HERE / "events"
VERSION = hashlib.sha256((GENERATOR / "src/main.rs").read_bytes()).hexdigest()[:8]
DATA = HOME / "data" / f"nexmark-{VERSION}"
LABELS = DATA / "labels.csv"
LABEL_COUNT = 10_000


@cache
def generator() -> Path:
    target = HOME / "nexmark-events"
    build = ["cargo", "build", "--quiet", "--release", "--locked", "--target-dir", str(target)]
    subprocess.run(build, cwd=GENERATOR, check=True)
    return target / "release/nexmark-events"


def stream_folder(stream: str, events: int) -> Path:
    """One stream's share of the first `events` events, written unless it is cached."""
    folder, partial = DATA / f"{stream}-{events}", DATA / "partial"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        subprocess.run([generator(), stream, str(events), partial], check=True)
        LABELS.write_text("".join(f"{key},label-{key * 7919 % LABEL_COUNT}\n" for key in range(LABEL_COUNT)))
        partial.rename(folder)
    return folder


def inputs(query: Query, events: int) -> dict[str, Path]:
    return {stream: stream_folder(stream, events) for stream in query.reads}


@cache
def as_parquet(stream: str, events: int) -> Path:
    """DuckDB reads the text only once, for all the queries."""
    folder = stream_folder(stream, events)
    path, partial = folder.with_suffix(".parquet"), DATA / "partial.parquet"
    if not path.exists():
        with bench.connect() as db:
            rows = (
                f"FROM read_csv('{folder}/*', header=false, auto_detect=false, columns={sql_columns(STREAMS[stream])})"
            )
            db.execute(f"COPY ({rows}) TO '{partial}'")
        partial.rename(path)
    return path


def over_inputs(sql: str, query: Query, events: int) -> str:
    tables = [f"{stream} AS NOT MATERIALIZED (FROM '{as_parquet(stream, events)}')" for stream in query.reads]
    labels = f"labels AS (FROM read_csv('{LABELS}', header=false, columns={{id: 'BIGINT', label: 'TEXT'}}))"
    return f"WITH {', '.join(tables)}, {labels} FROM ({sql})"


def digest(db: duckdb.DuckDBPyConnection, rows: str, types: list[str]) -> object:
    """The number of rows and the sum of their hashes, which a missing, extra, repeated or changed row alters."""
    values = ", ".join(f"#{index + 1}::{kind}" for index, kind in enumerate(types))
    return db.execute(f"SELECT count(*), sum(hash(hash({values}))) FROM ({rows})").fetchall()


class Answer:
    """Outputs have millions of rows, so only one that has the wrong digest is compared row by row."""

    def __init__(self, query: Query, events: int) -> None:
        self.columns = sql_columns(query.columns)
        self.rows = over_inputs(query.answer, query, events)
        self.final = over_inputs(query.final or "FROM output", query, events)
        self.folders = dict.fromkeys(query.folders, "TEXT")
        with bench.connect() as db:
            nulls = ", ".join(f"NULL::{kind} AS {name}" for name, kind in (self.columns | self.folders).items())
            db.execute(f"CREATE VIEW output AS SELECT {nulls}")
            self.types = [str(kind) for kind in db.sql(self.final).types]
            self.digest = digest(db, self.rows, self.types)

    def check(self, output: Path) -> None:
        files = [str(path) for path in bench.visible_files(output) if path.stat().st_size]
        folders = f"hive_types={self.folders}" if self.folders else "hive_partitioning=false"
        with bench.connect() as db:
            try:
                read = f"read_csv({files}, header=false, auto_detect=false, columns={self.columns}, {folders})"
                db.execute(f"CREATE VIEW output AS FROM {read}")
                if digest(db, self.final, self.types) == self.digest:
                    return
            except duckdb.Error:
                pass  # the comparison says what is wrong
            db.sql(self.rows).write_parquet(str(output.parent / "answer.parquet"))
        bench.check(
            Workload({}, self.columns, self.rows, 0, final=self.final), output, output.parent / "answer.parquet"
        )
        raise bench.Failed("wrong answer: the digests differ")
