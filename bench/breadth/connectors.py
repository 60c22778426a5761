"""Each format and connector. One job writes the orders there and another reads them back, which checks both."""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import kafka
import processes
import sinks
from breadth.cells import (
    ANY_ORDERS,
    ORDERS,
    ROWS_2M,
    ROWS_27K,
    ROWS_81K,
    ROWS_243K,
    ROWS_729K,
    Cell,
    Cost,
    Feature,
    Section,
    script,
)
from engines import HOME, Command

COPY = "INSERT INTO result SELECT * FROM orders"
BACK = "(ts LONG, consumer STRING, price DECIMAL(10, 2), city STRING)"
BY_ID = "SELECT ts, consumer, price, city FROM orders WHERE id = ?"
POST_BYTES, POSTS_AT_ONCE = 1 << 20, 8
TOKEN = "a-token-for-the-benchmark"
AVRO_TYPES = {"id": "long", "ts": "long", "consumer": "string", "price": "string", "city": "string"}
AVRO_SCHEMA = {"type": "record", "name": "Order", "fields": [{"name": n, "type": t} for n, t in AVRO_TYPES.items()]}


def writer(cell: Cell, sink: str) -> Command:
    return cell.job("out.cql", script(COPY, sink=sink))


def reader(cell: Cell, source: str) -> Command:
    return cell.job("in.cql", script(COPY, source=source))


def both_ways(name: str, rows: int, there_and_back: Callable[[Cell], list[Cost]], back: str = "in") -> Feature:
    def measure(cell: Cell) -> list[Cost]:
        costs = there_and_back(cell)
        cell.check(ORDERS)
        return costs

    return Feature([f"{name}: out", f"{name}: {back}"], rows, measure)


def through(cell: Cell, sink: str, source: str) -> list[Cost]:
    return [cell.timed(writer(cell, sink)), cell.timed(reader(cell, source))]


def files(serde: str, cell: Cell) -> list[Cost]:
    if serde == "BinarySerDe":
        serde += f' PROPERTIES (attributesLength = "{"8,8,75,12,395" if cell.case.is_wide else "8,8,11,12,6"}")'
    return through(cell, sinks.file_sink("carried", serde=serde), sinks.file_source("carried", serde=serde))


def pipes(cell: Cell) -> list[Cost]:
    out = cell.timed(["sh", "-c", 'exec "$@" >carried', "-", *writer(cell, "SINK ConsoleOutput")])
    return [out, cell.timed(["sh", "-c", 'cat carried | "$@"', "-", *reader(cell, sinks.file_source("-"))])]


def tcp(cell: Cell) -> list[Cost]:
    carried, port = cell.work / "carried", processes.free_port()

    def receive() -> None:
        with server.accept()[0] as connection, connection.makefile("rb") as sent, carried.open("wb") as file:
            shutil.copyfileobj(sent, file)

    def send() -> None:
        with socket.create_connection(("127.0.0.1", port)) as connection, carried.open("rb") as file:
            connection.sendfile(file)

    with socket.create_server(("127.0.0.1", 0)) as server:
        receiver = threading.Thread(target=receive, daemon=True)
        receiver.start()
        place = f'server = "127.0.0.1", port = "{server.getsockname()[1]}"'
        out = cell.timed(writer(cell, f"SINK TCPClientOutput PROPERTIES ({place})"))
        receiver.join()
    return [out, cell.timed(reader(cell, f'SOURCE TCPServerInput PROPERTIES (address = "{port}")'), send)]


def http(cell: Cell) -> list[Cost]:
    carried, port = cell.work / "carried", processes.free_port()

    class Webhook(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_OPTIONS(self) -> None:
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

        def do_POST(self) -> None:
            file.write(self.rfile.read(int(self.headers["Content-Length"])))
            self.do_OPTIONS()

    def post(body: bytes) -> None:
        processes.fetch(urllib.request.Request(f"http://127.0.0.1:{port}", body, {"Authorization": f"Bearer {TOKEN}"}))

    def post_all() -> None:
        with ThreadPoolExecutor(POSTS_AT_ONCE) as pool:
            list(pool.map(post, bodies))

    with carried.open("wb") as file, ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        out = cell.timed(writer(cell, f'SINK HTTPOutput PROPERTIES (url = "http://127.0.0.1:{server.server_port}")'))
        server.shutdown()
    with carried.open("rb") as lines:
        bodies = list(iter(lambda: lines.read(POST_BYTES) + lines.readline(), b""))
    source = f'SOURCE HTTPInput PROPERTIES (address = "{port}", token = "{TOKEN}")'
    return [out, cell.timed(reader(cell, source), post_all)]


@contextmanager
def kafka_topic() -> Iterator[str]:
    kafka.install_connector()
    with tempfile.TemporaryDirectory(dir=HOME / "runs") as folder, kafka.broker(Path(folder, "broker")) as brokers:
        kafka.Rig(brokers, "none", Path(folder), processes.PATIENCE_S).topics("orders", "create")
        yield f'brokers = "{brokers}", topic = "orders"'


def messages(serde: str, cell: Cell) -> list[Cost]:
    since = f'start = "{time.time_ns() // 1_000_000}", end = "latest"'
    sink = f"SERDE {serde} SINK KafkaOutput PROPERTIES ({cell.server})"
    return through(cell, sink, f"SERDE {serde} SOURCE KafkaInput PROPERTIES ({cell.server}, {since})")


def amqp(cell: Cell) -> list[Cost]:
    url, queue = f"amqp://ann:{sinks.PASSWORD}@{cell.server}", cell.work.name
    subprocess.run(["amqp-declare-queue", "--url", url, "--queue", queue], check=True, capture_output=True)
    with cell.file.open() as lines:
        subprocess.run(["amqp-publish", "--url", url, "--routing-key", queue, "-l"], stdin=lines, check=True)
    source = f'SOURCE AMQPInput PROPERTIES (url = "{url}", queue = "{queue}")'
    cost = cell.timed(reader(cell, source), feed=lambda: None)
    cell.check(ORDERS)
    return [cost]


def random_rows(cell: Cell) -> list[Cost]:
    cost = cell.timed(reader(cell, f'SOURCE RandomGen PROPERTIES (totalNumber = "{cell.rows}")'))
    cell.check(ANY_ORDERS)
    return [cost]


def store(name: str, server: str, rows: int, make: Callable[[str], sinks.Target], query: str = "") -> Section:
    """With a query, the way back is a lookup for each order."""

    def there_and_back(cell: Cell) -> list[Cost]:
        target = make(cell.server)
        subprocess.run(target.reset, cwd=cell.work, check=True, capture_output=True)
        if not query:
            return through(cell, target.sink, target.source)
        look_up = f"""
            CREATE DATASOURCE shop {target.source};
            INSERT INTO result SELECT o.id, s.ts, s.consumer, s.price, s.city
            FROM orders o, DATASOURCE shop [SCHEMA {BACK}, QUERY ("{query}", o.id)] s"""
        return [cell.timed(writer(cell, target.sink)), cell.timed(cell.job("in.cql", script(look_up)))]

    return Section(
        [both_ways(name, rows, there_and_back, "lookups" if query else "in")], partial(sinks.running, server)
    )


FORMATS = {
    "CSV": "CSVSerDe",
    "JSON": "JsonSerDe",
    "Key-value": "KeyValueSerDe",
    "Binary": "BinarySerDe",
    "Parquet": "ParquetSerDe",
}
WITHOUT_SERVER = [
    *(both_ways(f"{name} files", ROWS_2M, partial(files, serde)) for name, serde in FORMATS.items()),
    both_ways("Console and pipe", ROWS_2M, pipes),
    both_ways("TCP", ROWS_2M, tcp),
    both_ways("HTTP", ROWS_729K, http),
    Feature(["RandomGen: in"], ROWS_2M, random_rows),
]
ON_KAFKA = [
    both_ways("Kafka", ROWS_729K, partial(messages, "JsonSerDe")),
    both_ways(
        "Kafka, Avro", ROWS_729K, partial(messages, f"AvroSerDe PROPERTIES (schema = '{json.dumps(AVRO_SCHEMA)}')")
    ),
]
SECTIONS = [
    Section(WITHOUT_SERVER),
    Section(ON_KAFKA, kafka_topic),
    Section([Feature(["AMQP: in"], ROWS_27K, amqp)], partial(sinks.running, "rabbitmq")),
    store("S3", "s3", ROWS_2M, sinks.s3),
    store("HDFS", "hdfs", ROWS_2M, sinks.hdfs),
    store("PostgreSQL", "postgresql", ROWS_81K, partial(sinks.postgresql, keyed=True), BY_ID),
    store("MariaDB", "mariadb", ROWS_81K, partial(sinks.mariadb, keyed=True), BY_ID),
    store("SQLite", "sqlite", ROWS_243K, partial(sinks.sqlite, keyed=True), BY_ID),
    store("Redis", "redis", ROWS_81K, partial(sinks.redis, "hash"), "order:?"),
    store("HBase", "hbase", ROWS_27K, sinks.hbase, "?"),
]
