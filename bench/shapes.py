#!/usr/bin/env python3
"""Times every kind of window and join on the yardstick's orders, with small and large windows and few and many keys."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent

# About 39 orders come in a second of event time, so the two sizes are alike in rows and in time.
SIZES = {
    "small": {"rows": "100", "time": "3 SECONDS", "period": "1 SECONDS"},
    "large": {"rows": "500000", "time": "4 HOURS", "period": "80 MINUTES"},
}
KEYS = {"few": "city", "many": "consumer"}  # 300 and 1,250,000

SCRIPT = """
CREATE INPUT STREAM orders (
  ts LONG, consumer STRING, product STRING, price DECIMAL(10, 2), country STRING, province STRING, city STRING,
  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
  SERDE CSVSerDe PROPERTIES (separator = " ") SOURCE FileInput PROPERTIES (path = "${{input}}");
CREATE OUTPUT STREAM result (k STRING, a DECIMAL(38, 2), b DECIMAL(38, 2))
  SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "${{output}}");
INSERT INTO s SELECT {key} AS k, price, ts FROM orders;
INSERT INTO l SELECT * FROM s WHERE ts % 2 = 0;
INSERT INTO r SELECT * FROM s WHERE ts % 2 = 1;
INSERT INTO result {query};
"""


@dataclass(frozen=True)
class Shape:
    name: str
    query: str
    # With few keys and a large window each row would match hundreds of others, which times only the output.
    is_join: bool = False


def summary(name: str, window: str, tail: str = "") -> Shape:
    return Shape(name, f"SELECT k, sum(price), max(price) FROM s{window} GROUP BY k {tail}")


def join(name: str, clause: str) -> Shape:
    return Shape(name, f"SELECT l.k, l.price, r.price FROM {clause} ON l.k = r.k", is_join=True)


SHAPES = [
    summary("no window", ""),
    summary("EMIT EVERY", "", "EMIT EVERY {time}"),
    summary("RETAIN", "", "RETAIN {time}"),
    summary("ROWS SLIDE", "[ROWS {rows} SLIDE]"),
    summary("ROWS SLIDE PARTITION BY", "[ROWS {rows} SLIDE PARTITION BY k]"),
    summary("ROWS BATCH", "[ROWS {rows} BATCH]"),
    summary("RANGE SLIDE", "[RANGE {time} SLIDE]"),
    summary("RANGE BATCH", "[RANGE {time} BATCH]"),
    summary("SLIDE TRIGGER BY", "[RANGE {time} SLIDE TRIGGER BY ts]"),
    summary("BATCH TRIGGER BY", "[RANGE {time} BATCH TRIGGER BY ts]"),
    summary("TODAY", "[RANGE TODAY ts]"),
    summary("SLIDE EVERY", "[RANGE {time} SLIDE EVERY {period}]"),
    summary("SESSION", "[SESSION GAP {time} PARTITION BY k]"),
    summary("top 10 of a batch", "[RANGE {time} BATCH]", "ORDER BY sum(price) DESC LIMIT 10"),
    Shape("rows of a RANGE BATCH", "SELECT k, price, sum(price) FROM s[RANGE {time} BATCH] GROUP BY k"),
    Shape("ROWS SORT BY", "SELECT k, price, ts FROM s[ROWS {rows} SLIDE SORT BY ts]"),
    Shape("RANGE SORT BY", "SELECT k, price, ts FROM s[RANGE {time} SORT BY ts]"),
    Shape("duplicates", "SELECT k, price, ts FROM s QUALIFY row_number() OVER (PARTITION BY k) = 1 RETAIN {time}"),
    join("join of ROWS", "l[ROWS {rows} SLIDE] JOIN r[ROWS {rows} SLIDE]"),
    join("full join of RANGE", "l[RANGE {time} SLIDE] FULL JOIN r[RANGE {time} SLIDE]"),
    join("UNIDIRECTION join", "l UNIDIRECTION JOIN r[RANGE {time} SLIDE]"),
    join("join of batches", "l[RANGE {time} BATCH] JOIN r[RANGE {time} BATCH]"),
    join("left join WITHIN", "l LEFT JOIN r WITHIN {time}"),
    Shape(
        "summary of joined batches",
        "SELECT 'all', sum(l.price), max(r.price) FROM l[RANGE {time} BATCH] JOIN r[RANGE {time} BATCH] ON l.k = r.k",
        is_join=True,
    ),
    Shape("COMBINE", "SELECT l.k, l.price, r.price FROM l, r COMBINE (l.k, r.k)"),
]


def seconds(script: str, data: Path, repeat: int, options: list[str]) -> float:
    """The wall time of the fastest of several whole runs, with checkpoints on."""
    times = []
    for _ in range(repeat):
        for path in data.iterdir():  # into the page cache
            with path.open("rb") as source, open(os.devnull, "wb") as nowhere:
                shutil.copyfileobj(source, nowhere)
        with tempfile.TemporaryDirectory() as work:
            Path(work, "job.cql").write_text(script)
            command = [os.environ.get("DOWNPOUR", "downpour"), "run", f"{work}/job.cql", f"--checkpoint={work}/state"]
            command += [f"--set=input={data}", f"--set=output={work}/out", *options]
            start = time.perf_counter()
            run = subprocess.run(command, capture_output=True)
            times.append(time.perf_counter() - start)
        if run.returncode:
            sys.exit(run.stderr.decode())
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run just the shapes whose names hold one of these")
    parser.add_argument("--rows", type=int, default=6_000_000)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--memory", help="downpour's --memory, such as 128MiB")
    args = parser.parse_args()
    options = [f"--memory={args.memory}"] if args.memory else []
    generate = [str(ROOT / "yardstick"), "generate", "--workloads", "orders", "--rows", str(args.rows)]
    data = Path(subprocess.check_output(generate, text=True).strip())

    def rate(script: str) -> str:
        millions = args.rows / seconds(script, data, args.repeat, options) / 1e6
        return f"{millions:.1f}" if millions >= 1 else f"{millions:.2g}"

    print(f"Million rows a second; orders itself has {rate((ROOT / 'queries' / 'orders.cql').read_text())}.\n")
    print("| Shape |", " | ".join(f"{key} keys, {size}" for key in KEYS for size in SIZES), "|")
    print("|---|" + "---:|" * len(KEYS) * len(SIZES))
    for shape in SHAPES:
        if args.only and not any(part in shape.name for part in args.only):
            continue
        cells = []
        for key, column in KEYS.items():
            for size, lengths in SIZES.items():
                query = shape.query.format(**lengths)
                is_skipped = size == "large" and (query == shape.query or (shape.is_join and key == "few"))
                cells.append("" if is_skipped else rate(SCRIPT.format(key=column, query=query)))
        print(f"| {shape.name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
