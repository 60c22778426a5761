#!/usr/bin/env python3
"""Times each sink beside its server's own bulk tool, on the same rows, and checks what each left in the server."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stores import REDIS_TYPES

ROOT = Path(__file__).resolve().parent
SMALL_SHARE = 5
TIMEOUT_S = 600
STORES = [sys.executable, str(ROOT / "stores.py")]
PASSWORD = "right-horse-battery"

COLUMNS = "(id LONG, ts LONG, consumer STRING, price DECIMAL(10, 2), city STRING)"
SCRIPT = f"""
CREATE INPUT STREAM s {COLUMNS} SOURCE FileInput PROPERTIES (path = "rows.csv");
CREATE OUTPUT STREAM orders {COLUMNS} {{sink}};
INSERT INTO orders SELECT * FROM s;
"""


@dataclass(frozen=True)
class Target:
    """One running server. Commands run in the folder that holds `rows.csv`."""

    sink: str  # what follows the columns in CREATE OUTPUT STREAM
    reset: list[str]  # leaves an empty table
    load: list[str] | None  # the bulk tool, which is timed
    dump: list[str]  # prints the lines of rows.csv, in any order
    source: str  # the SOURCE clause of the input or data source that reads the same place
    convert: list[str] | None = None  # makes the tool's own input from rows.csv, and is not timed


@dataclass(frozen=True)
class Destination:
    name: str
    server: str  # in scripts/servers.d
    tool: str
    rows: int
    target: Callable[[str], Target]  # takes the server's first address


def sql_login(url: str) -> str:
    return f"url = '{url}', userName = 'ann', password = '{PASSWORD}'"


def sql_sink(url: str, keyed: bool) -> str:
    key = ", key = 'id'" if keyed else ""
    return f"SINK SqlOutput PROPERTIES ({sql_login(url)}, table = 'orders'{key})"


def sql_source(url: str) -> str:
    return f"SOURCE RDBDataSource PROPERTIES ({sql_login(url)})"


def sql_reset(keyed: bool, price: str = "DECIMAL(10, 2)") -> str:
    columns = f"id BIGINT, ts BIGINT, consumer VARCHAR(100), price {price}, city VARCHAR(400)"
    return f"DROP TABLE IF EXISTS orders; CREATE TABLE orders ({columns}{', PRIMARY KEY (id)' if keyed else ''})"


def postgresql(address: str, keyed: bool = False) -> Target:
    url = f"postgresql://ann:{PASSWORD}@{address}/shop?sslmode=disable"
    psql = ["psql", "-Xq", url, "-c"]
    return Target(
        sink=sql_sink(url, keyed),
        source=sql_source(url),
        reset=[*psql, sql_reset(keyed), "-c", "CHECKPOINT"],
        load=[*psql, r"\copy orders FROM rows.csv (DELIMITER ',')"],
        dump=[*psql, "COPY orders TO STDOUT (DELIMITER ',')"],
    )


def mariadb(address: str, keyed: bool = False) -> Target:
    host, port = address.split(":")
    login = ["-h", host, "-P", port, "-u", "ann", f"-p{PASSWORD}", "--skip-ssl", "--default-character-set=utf8mb4"]
    client = ["mariadb", "--no-defaults", *login, "--local-infile", "--quick", "-NB", "shop", "-e"]
    load = "LOAD DATA LOCAL INFILE 'rows.csv' INTO TABLE orders CHARACTER SET utf8mb4 FIELDS TERMINATED BY ','"
    url = f"mysql://{address}/shop?sslmode=disable"
    return Target(
        sink=sql_sink(url, keyed),
        source=sql_source(url),
        reset=[*client, f"{sql_reset(keyed)} CHARACTER SET utf8mb4"],
        load=[*client, load],
        dump=[*client, "SELECT concat_ws(',', id, ts, consumer, price, city) FROM orders"],
    )


def sqlite(path: str, keyed: bool = False) -> Target:
    return Target(
        sink=sql_sink(f"sqlite:{path}", keyed),
        source=sql_source(f"sqlite:{path}"),
        reset=["sqlite3", path, f"{sql_reset(keyed, price='TEXT')}; VACUUM"],
        load=["sqlite3", path, ".import --csv rows.csv orders"],
        dump=["sqlite3", "-separator", ",", path, "SELECT * FROM orders"],
    )


def redis(kind: str, address: str) -> Target:
    url = f"redis://default:{PASSWORD}@{address}"
    client = f"redis-cli --no-auth-warning -u {url}"
    return Target(
        sink=f'SINK RedisOutput PROPERTIES (url = "{url}", {REDIS_TYPES[kind].properties})',
        source=f'SOURCE RedisDataSource PROPERTIES (url = "{url}")',
        # Reading back leaves Lua a heap of all rows, which the sink's script would pay to collect.
        reset=["sh", "-ec", f"{client} CONFIG SET appendonly no; {client} FLUSHALL; {client} SCRIPT FLUSH"],
        load=["sh", "-c", f"exec {client} --pipe <commands"],
        dump=[*client.split(), "--raw", "EVAL", f"local rows = {{}} {REDIS_TYPES[kind].dump} return rows", "0"],
        convert=[*STORES, "commands", kind],
    )


def hbase(url: str) -> Target:
    return Target(
        sink=f'SINK HBaseOutput PROPERTIES (url = "{url}", table = "orders", key = "id", family = "f")',
        source=f'SOURCE HBaseDataSource PROPERTIES (url = "{url}", table = "orders", family = "f")',
        reset=[*STORES, "reset", url],
        load=None,
        dump=[*STORES, "dump", url],
    )


def file_sink(path: str, more: str = "", serde: str = "SimpleSerDe") -> str:
    return f'SERDE {serde} SINK FileOutput PROPERTIES (path = "{path}"{more})'


def file_source(path: str, more: str = "", serde: str = "SimpleSerDe") -> str:
    return f'SERDE {serde} SOURCE FileInput PROPERTIES (path = "{path}"{more})'


def s3(address: str) -> Target:
    signed = f"--aws-sigv4 aws:amz:us-east-1:s3 -u ann:{PASSWORD} -H x-amz-content-sha256:UNSIGNED-PAYLOAD"
    curl, bucket = f"curl -sS --noproxy 127.0.0.1 {signed}", f"http://{address}/shop"
    each_key = f"for key in $({curl} '{bucket}?list-type=2' | grep -o '<Key>[^<]*' | cut -c6-); do {curl} --fail"
    access = f', endpoint = "http://{address}", accessKeyId = "ann", secretAccessKey = "{PASSWORD}"'
    return Target(
        sink=file_sink("s3://shop/orders", access),
        source=file_source("s3://shop/orders", access),
        reset=["sh", "-ec", f"{curl} -X PUT {bucket}; {each_key} -X DELETE {bucket}/$key; done; sync"],
        load=[*curl.split(), "--fail", "--upload-file", "rows.csv", f"{bucket}/rows.csv"],
        dump=["sh", "-ec", f"{each_key} {bucket}/$key; done"],
    )


def hdfs(address: str) -> Target:
    home = subprocess.check_output([ROOT.parent / "scripts/servers", "home", "hdfs"], text=True).strip()
    shell = ["java", "-cp", f"{home}/*:.", "org.apache.hadoop.fs.FsShell", "-fs", f"hdfs://{address}"]
    reset = 'echo "<configuration/>" >core-site.xml; "$@" -rm -r -f /orders; "$@" -mkdir /orders; sync'
    return Target(
        sink=file_sink(f"hdfs://{address}/orders"),
        source=file_source(f"hdfs://{address}/orders"),
        reset=["sh", "-ec", reset, "-", *shell],
        load=[*shell, "-put", "rows.csv", "/orders"],
        dump=[*shell, "-cat", "/orders/*"],
    )


def parquet(python: str) -> Target:
    return Target(
        sink=file_sink("orders", serde="ParquetSerDe"),
        source=file_source("orders", serde="ParquetSerDe"),
        reset=["sh", "-ec", "rm -rf orders; mkdir orders"],
        load=[python, str(ROOT / "peers/arrow_parquet.py"), "load"],
        dump=[python, str(ROOT / "peers/arrow_parquet.py"), "dump"],
    )


DESTINATIONS = [
    Destination("postgresql", "postgresql", r"psql \copy", 10_000_000, postgresql),
    Destination("mariadb", "mariadb", "LOAD DATA", 3_000_000, mariadb),
    Destination("sqlite", "sqlite", "sqlite3 .import", 5_000_000, sqlite),
    Destination("postgresql-upsert", "postgresql", r"psql \copy", 2_000_000, partial(postgresql, keyed=True)),
    Destination("mariadb-upsert", "mariadb", "LOAD DATA", 2_000_000, partial(mariadb, keyed=True)),
    Destination("sqlite-upsert", "sqlite", "sqlite3 .import", 2_000_000, partial(sqlite, keyed=True)),
    *(
        Destination(f"redis-{kind}", "redis", "redis-cli --pipe", 1_000_000, partial(redis, kind))
        for kind in REDIS_TYPES
    ),
    Destination("hbase", "hbase", "none", 500_000, hbase),
    Destination("s3", "s3", "curl --upload-file", 10_000_000, s3),
    Destination("hdfs", "hdfs", "hdfs dfs -put", 10_000_000, hdfs),
    Destination("parquet", "pyarrow", "pyarrow", 10_000_000, parquet),
]


def orders(count: int) -> Iterator[bytes]:
    draw = random.Random(1).getrandbits
    for number in range(count):
        bits = draw(48)
        consumer, cents, city = bits % 1_250_000, (bits >> 21) % 100_000, (bits >> 38) % 300
        price = f"{cents // 100}.{cents % 100:02}"
        yield f"{number},{1_700_000_000_000 + number * 25},user{consumer},{price},城市{city}\n".encode()


def fingerprint(lines: Iterable[bytes]) -> int:
    """The same for the same lines in any order; a missing, extra or repeated one changes it."""
    return sum(map(hash, lines))


@contextmanager
def running(server: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix=f"{server}-") as folder:
        command = [str(ROOT.parent / "scripts/servers"), "run", server, folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            addresses = process.stdout.readline().split()
            if not addresses:
                sys.exit(f"cannot start {server}")
            yield addresses[0]


def timed(target: Target, command: list[str], work: Path, expected: int) -> dict[str, float]:
    subprocess.run(target.reset, cwd=work, check=True, capture_output=True)
    measure = [sys.executable, "-S", str(ROOT / "measure.py"), str(TIMEOUT_S), json.dumps([command])]
    measured = subprocess.run(measure, cwd=work, check=True, capture_output=True, text=True)
    if "error" in json.loads(measured.stdout):
        sys.exit(f"{command[0]} failed: {measured.stdout}{measured.stderr}")
    with subprocess.Popen(target.dump, cwd=work, stdout=subprocess.PIPE) as dump:
        assert dump.stdout
        if fingerprint(dump.stdout) != expected:
            sys.exit(f"{command[0]} left wrong rows")
    cost: dict[str, float] = json.loads(measured.stdout)
    return cost


def steady_rate(rows: int, costs: list[dict[str, float]]) -> float:
    return (rows - rows // SMALL_SHARE) / (costs[1]["wall_s"] - costs[0]["wall_s"])


def compare(destination: Destination, rows: int, downpour: str) -> list[str]:
    ours, theirs = [], []
    with running(destination.server) as address:
        target = destination.target(address)
        for count in (rows // SMALL_SHARE, rows):
            with tempfile.TemporaryDirectory() as folder:
                work = Path(folder)
                (work / "job.cql").write_text(SCRIPT.format(sink=target.sink))
                with (work / "rows.csv").open("w+b") as file:
                    file.writelines(orders(count))
                    file.seek(0)
                    expected = fingerprint(file)
                    os.fsync(file)
                if target.convert:
                    subprocess.run(target.convert, cwd=work, check=True)
                if target.load:
                    theirs.append(timed(target, target.load, work, expected))
                ours.append(timed(target, [downpour, "run", "job.cql", "--checkpoint=state"], work, expected))
    our_rate = steady_rate(rows, ours)
    rates = [f"{our_rate:,.0f}", destination.tool, "", ""]
    whole = [f"{ours[1]['wall_s']:.1f}", "", f"{ours[1]['rss_mib']:.0f}"]
    if theirs:
        their_rate = steady_rate(rows, theirs)
        rates[2:] = f"{their_rate:,.0f}", f"{our_rate / their_rate:.2f}"
        whole[1] = f"{theirs[1]['wall_s']:.1f}"
    return [destination.name, f"{rows:,}", *rates, *whole]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = {destination.name: destination for destination in DESTINATIONS}
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--rows", type=int, help="in place of each destination's own number")
    args = parser.parse_args()
    for name in set(args.names) - set(known):
        parser.error(f"there is no destination {name}")
    downpour = os.environ.get("DOWNPOUR", "downpour")
    downpour = str(Path(downpour).resolve()) if "/" in downpour else downpour
    header = ["sink", "rows", "steady rows/s", "tool", "its rows/s", "share", "wall s", "its wall s", "RSS MiB"]
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for destination in (known[name] for name in args.names or known):
        print(f"| {' | '.join(compare(destination, args.rows or destination.rows, downpour))} |", flush=True)


if __name__ == "__main__":
    main()
