"""Questions to a running job, from four connections that each wait for an answer before they ask again."""

import json
import socket
import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from typing import Any

import bench
import processes
from breadth.cells import FROM_FILES, ORDER, ROWS_729K, Cell, Cost, Feature, Section, read_csv
from breadth.jobs import Start, rust_job
from engines import Command
from sinks import COLUMNS

CONNECTIONS = 4
SECONDS = 0.5
CONSUMERS_ASKED = 5000
VIEW = f"""
CREATE INPUT STREAM orders {COLUMNS} {FROM_FILES};
CREATE VIEW totals AS SELECT consumer, sum(price) AS total FROM orders GROUP BY consumer;"""


def post(path: str, body: str) -> bytes:
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def http_body(replies: BufferedReader) -> bytes:
    """http.client takes longer over a reply than the job does."""
    length = 0
    while header := replies.readline().strip().lower():
        if header.startswith(b"content-length:"):
            length = int(header.partition(b":")[2])
    return replies.read(length)


def sized(data: bytes) -> bytes:
    return struct.pack(">i", len(data)) + data


def thrift_call(consumer: str) -> bytes:
    """`execute(1: string, 2: string)`, framed, in the binary protocol."""
    arguments = b"\x0b\0\1" + sized(b"totals") + b"\x0b\0\2" + sized(consumer.encode()) + b"\0"
    return sized(b"\x80\1\0\1" + sized(b"execute") + b"\0\0\0\0" + arguments)


def thrift_result(replies: BufferedReader) -> bytes:
    frame = replies.read(int.from_bytes(replies.read(4)))
    return frame[len(b"\x80\1\0\2" + sized(b"execute") + b"\0\0\0\0" + b"\x0b\0\0" + sized(b"")) : -1]


@dataclass(frozen=True)
class Protocol:
    announcement: str
    question: Callable[[str], bytes]
    answer: Callable[[BufferedReader], bytes]
    rows: Callable[[Any], Any] = lambda answer: answer


HTTP = "answering queries at http://"
DRPC = Protocol(HTTP, partial(post, "/drpc/totals"), http_body)
THRIFT = Protocol("over Thrift at ", thrift_call, thrift_result)
SQL = Protocol(
    HTTP,
    lambda consumer: post("/api/query", f"SELECT consumer, total FROM totals WHERE consumer = '{consumer}'"),
    http_body,
    lambda answer: answer["rows"],
)


def totals_asked(cell: Cell) -> list[tuple[str, Any]]:
    """The consumers of the first orders, so that questions are as skewed as the input."""
    orders = read_csv(f"'{cell.file}'", ORDER)
    with bench.connect() as db:
        asked = db.sql(f"""SELECT consumer, total FROM (FROM {orders} LIMIT {CONSUMERS_ASKED})
            JOIN (SELECT consumer, sum(price)::BIGINT AS total FROM {orders} GROUP BY consumer) USING (consumer)
            ORDER BY id""").fetchall()
    return [(consumer, [[consumer, total]]) for consumer, total in asked]


def ask(address: str, protocol: Protocol, questions: list[str], seconds: float) -> list[bytes]:
    """Goes round the questions until the time is up, or once if there is no time."""
    host, port = address.split(":")
    encoded, deadline = [protocol.question(question) for question in questions], time.perf_counter() + seconds
    answers: list[bytes] = []
    with socket.create_connection((host, int(port)), processes.PATIENCE_S) as link, link.makefile("rb") as replies:
        while time.perf_counter() < deadline if seconds else len(answers) < len(questions):
            link.sendall(encoded[len(answers) % len(encoded)])
            answers.append(protocol.answer(replies))
    return answers


def served(name: str, start: Start, protocol: Protocol, has_state: bool = True) -> Feature:
    def measure(cell: Cell) -> list[Cost]:
        asked = totals_asked(cell)
        asked = asked if has_state else [(consumer, len(consumer)) for consumer, _ in asked]
        shares = [asked[first::CONNECTIONS] for first in range(CONNECTIONS)]
        with processes.started(
            [*start(cell), "--stay", "--listen=127.0.0.1:0", "--drpc=127.0.0.1:0"], cell.work
        ) as job:
            address, status = (
                processes.announced(cell.work / "log", protocol.announcement),
                f"http://{cell.address()}/api/status",
            )
            processes.wait_for(
                "the input's end", lambda: not has_state or json.loads(processes.fetch(status))["finished"]
            )
            seconds = SECONDS if cell.case.scale else 0
            began, cpu_before = time.perf_counter(), processes.cpu_s(job.pid)
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                answers = list(
                    pool.map(lambda share: ask(address, protocol, [key for key, _ in share], seconds), shares)
                )
            wall_s, cpu_s = time.perf_counter() - began, processes.cpu_s(job.pid) - cpu_before
        for share, got in zip(shares, answers, strict=True):
            for turn, answer in enumerate(got):
                if protocol.rows(json.loads(answer)) != share[turn % len(share)][1]:
                    raise bench.Failed(f"wrong answer: {answer!r}")
        return [Cost(sum(map(len, answers)), len(asked[0][0]), wall_s, cpu_s)]

    return Feature([name], ROWS_729K, measure, has_keys=has_state)


def view(cell: Cell) -> Command:
    return cell.job("job.cql", VIEW)


SECTIONS = [
    Section(
        [
            served("DRPC: a view, over HTTP", view, DRPC),
            served("DRPC: a view, over Thrift", view, THRIFT),
            served("DRPC: a stream's state", partial(rust_job, "stream", "drpc"), DRPC),
            served("DRPC: a topology", partial(rust_job, "topology", "drpc"), DRPC, has_state=False),
            served("SQL over HTTP: one key of a view", view, SQL),
        ]
    )
]
