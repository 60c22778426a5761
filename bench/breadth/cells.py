"""One cell of the table: its input, how a job on it is timed, and how the job's output is checked."""

import json
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bench
import processes
from engines import Command, downpour_program
from sinks import COLUMNS
from workloads import Dataset, Workload

SMALL_ROWS = 1000
MILLION = 1_000_000
ORDER = {"id": "BIGINT", "ts": "BIGINT", "consumer": "TEXT", "price": "DECIMAL(18, 2)", "city": "TEXT"}
TOTAL = {"consumer": "TEXT", "total": "DECIMAL(18, 2)"}


def read_csv(files: str, columns: dict[str, str]) -> str:
    return f"read_csv({files}, header=false, auto_detect=false, columns={columns})"


@dataclass(frozen=True)
class Outcome:
    """What a job must write. Input and output are each reduced to one number, whatever the order of their rows."""

    name: str
    columns: dict[str, str]
    digest: str  # a query over `rows`


def by_consumer(total: str) -> str:
    return f"SELECT sum(hash(consumer, t)) FROM (SELECT consumer, ({total})::BIGINT AS t FROM rows GROUP BY consumer)"


ORDERS = Outcome("orders", ORDER, "SELECT sum(hash(id, ts, consumer, price, city)) FROM rows")
RUNNING_TOTALS = Outcome("totals", TOTAL, by_consumer("max(total)"))
PARTIAL_TOTALS = Outcome("totals", TOTAL, by_consumer("sum(total)"))
THRICE_THE_TOTALS = Outcome("totals", TOTAL, by_consumer("sum(total) / 3"))
A_TOTAL_FOR_EACH = Outcome("lines", TOTAL, "SELECT count(*) FROM rows")
ANY_ORDERS = Outcome("lines", ORDER, "SELECT count(*) FROM rows")
ANSWERS = {"orders": ORDERS.digest, "totals": by_consumer("sum(price)"), "lines": ANY_ORDERS.digest}


@dataclass(frozen=True)
class Case:
    """One change to the base case."""

    title: str
    scale: float = 1
    keys: int = 1000
    is_skewed: bool = False
    is_wide: bool = False
    is_about_keys: bool = False

    def rows(self, base_rows: int) -> int:
        return round(base_rows * self.scale) or SMALL_ROWS

    def dataset(self, base_rows: int) -> Dataset:
        consumer = f"person({'zipf(i, 1)' if self.is_skewed else 'pick(i, 1, $keys)'})"
        city = "word(pick(i, 3, 300))"
        if self.is_wide:  # 75 and 395 bytes
            consumer, city = f"{consumer} || sha256({consumer})", "person(i) || repeat(sha256(i::TEXT), 6)"
        answers = ", ".join(f"({query})::TEXT AS {name}" for name, query in ANSWERS.items())
        workload = Workload(
            streams={"orders.csv": f"concat_ws(',', i, 1700000000000 + i, {consumer}, 1 + pick(i, 2, 999), {city})"},
            columns=ORDER,
            answer=f"""WITH rows AS MATERIALIZED (FROM {read_csv("'$input/*'", ORDER)}) SELECT {answers}""",
            keys=self.keys,
        )
        return Dataset("breadth", self.rows(base_rows), 1, None, workload)


CASES = {
    "small": Case("1,000 rows, ms", scale=0),
    "base": Case("Base"),
    "large": Case("3× the rows", scale=3),
    "one-key": Case("One key", keys=1, is_about_keys=True),
    "many-keys": Case("A million keys", keys=MILLION, is_about_keys=True),
    "skewed": Case("Skewed", keys=MILLION, is_skewed=True, is_about_keys=True),
    "wide": Case("Wide rows", scale=1 / 9, is_wide=True),
}
# Each is three times the one before, so that features share their inputs.
ROWS_9K, ROWS_27K, ROWS_81K, ROWS_243K, ROWS_729K, ROWS_2M, ROWS_7M = (1000 * 3**power for power in range(2, 9))


@dataclass(frozen=True)
class Cost:
    rows: int
    row_bytes: float
    wall_s: float
    cpu_s: float


@dataclass(frozen=True)
class Cell:
    case: Case
    base_rows: int
    work: Path
    server: Any  # what its section has started

    @property
    def rows(self) -> int:
        return self.case.rows(self.base_rows)

    @property
    def input(self) -> Path:
        return bench.generate(self.case.dataset(self.base_rows)) / "input"

    @property
    def file(self) -> Path:
        return self.input / "orders.csv"

    def cost(self, wall_s: float, cpu_s: float) -> Cost:
        return Cost(self.rows, self.file.stat().st_size / self.rows, wall_s, cpu_s)

    def job(self, name: str, text: str) -> Command:
        """The command that runs this script or Flux file, in which ${input} and ${output} are folders."""
        (self.work / name).write_text(text)
        values = {"input": self.input, "output": self.work / "output"}
        settings = [f"--set={key}={value}" for key, value in values.items() if f"${{{key}}}" in text]
        return [downpour_program(), "run", name, *settings, f"--checkpoint={name}.saved"]

    def timed(self, command: Command, feed: Callable[[], object] | None = None) -> Cost:
        """Runs a job to its end. One that must be fed has none, and is stopped once it has read every row."""
        bench.warm(self.input)
        began = time.perf_counter()
        with processes.started([*command, "--listen=127.0.0.1:0"] if feed else command, self.work) as job:
            limit = threading.Timer(processes.PATIENCE_S, job.kill)
            limit.daemon = True
            limit.start()
            if feed:
                status = f"http://{self.address()}/api/status"
                feed()
                processes.wait_for("the job to read all", lambda: self.has_read_all(status), 0.01)
                job.send_signal(signal.SIGINT)
            _, ending, usage = os.wait4(job.pid, 0)
            job.returncode = os.waitstatus_to_exitcode(ending)
            limit.cancel()
        if job.returncode:
            raise bench.Failed(f"exit status {job.returncode}")
        return self.cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime)

    def address(self) -> str:
        return processes.announced(self.work / "log", "answering queries at http://")

    def has_read_all(self, status: str) -> bool:
        return bool(json.loads(processes.fetch(status))["ledger"]["read"] >= self.rows)

    def check(self, outcome: Outcome, output: Path | None = None) -> None:
        files = [str(file) for file in bench.visible_files(output or self.work / "output")]
        if not files:
            raise bench.Failed("no output")
        with bench.connect() as db:
            [(got,)] = db.sql(
                f"WITH rows AS (FROM {read_csv(str(files), outcome.columns)}) {outcome.digest}"
            ).fetchall()
            [(expected,)] = db.sql(f"SELECT {outcome.name} FROM '{self.input.parent}/answer.parquet'").fetchall()
        if str(got) != expected:
            raise bench.Failed("wrong answer")


@dataclass(frozen=True)
class Feature:
    names: list[str]  # of its rows in the table
    rows: int  # in the base case, for about half a second
    measure: Callable[[Cell], list[Cost]]  # one for each name
    has_keys: bool = False


@dataclass(frozen=True)
class Section:
    """Features that share a server."""

    features: list[Feature]
    server: Callable[[], AbstractContextManager[Any]] = nullcontext


FROM_FILES = 'SOURCE FileInput PROPERTIES (path = "${input}")'
TO_FILES = 'SINK FileOutput PROPERTIES (path = "${output}")'


def script(statements: str, outcome: Outcome = ORDERS, source: str = FROM_FILES, sink: str = TO_FILES) -> str:
    """Statements between the streams `orders` and `result`."""
    result = COLUMNS if outcome.columns == ORDER else "(consumer STRING, total DECIMAL(38, 2))"
    return f"""
        CREATE INPUT STREAM orders {COLUMNS[:-1]}, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND) {source};
        CREATE OUTPUT STREAM result {result} {sink};
        {statements};"""
