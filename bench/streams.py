"""Measures the stream API: two word counts beside Spark's DStreams, then short batches and DRPC on a live input."""

import argparse
import http.client
import json
import multiprocessing
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

import bench
import processes
from engines import HEAP, HOME, JVM, PEERS, SITE, Command, Engine, Job, rust_jobs
from workloads import DEFAULT_ROWS, Dataset, Workload

SPARK_LINES_PER_BATCH = 1_000_000
WINDOW_BATCHES = 3
LOOKUPS_PER_S = 500
WARM_UP_S = 2


def spark(workload: str, data: Dataset, job: Job) -> list[Command]:
    jars, source = f"{SITE}/pyspark/jars/*", PEERS / "spark/WordCounts.java"
    subprocess.run(["javac", "-proc:none", "-nowarn", "-cp", jars, "-d", job.scratch, source], check=True)
    opens = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.lang", "java.lang.invoke", "java.nio")]
    opens += [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.util", "sun.nio.ch")]
    java: Command = ["java", *JVM, f"-Xmx{HEAP}", *opens, f"-Djava.io.tmpdir={job.scratch}"]
    batches = str(max(1, round(data.lines / SPARK_LINES_PER_BATCH)))
    return [[*java, "-cp", f"{job.scratch}:{jars}", "WordCounts", workload, *job.arguments[1:], batches]]


def word_count(workload: str, source: Path, output: Path, interval_ms: int) -> Command:
    return [rust_jobs(), "word-count", workload, source, output, f"--interval-ms={interval_ms}"]


def downpour(workload: str, interval_ms: int, job: Job) -> list[Command]:
    return [[*word_count(workload, job.input, job.output, interval_ms), "--checkpoint", job.checkpoint]]


def check_windows(workload: Workload, output: Path, answer: Path) -> None:
    """The last window and every third before it hold each batch once, wherever the batches began."""
    windows = sorted(output.glob("at-*"), key=lambda folder: int(folder.name[3:]))
    parts = [str(part) for window in windows[::-WINDOW_BATCHES] for part in window.glob("part-*")]
    sums = output / "sums"
    sums.mkdir()
    with bench.connect() as db:
        pairs = "read_csv(?, header=false, auto_detect=false, columns={word: 'TEXT', n: 'TEXT'})"
        totals = db.sql(f"SELECT word[2:], sum(n[:-2]::BIGINT) FROM {pairs} GROUP BY word", params=[parts])
        totals.write_csv(str(sums / "sums.csv"), header=False)
    print(f"  ({len(windows)} batches)", flush=True)
    bench.check(workload, sums, answer)


def compare(workload: str, args: argparse.Namespace) -> None:
    check = check_windows if workload == "windowed" else bench.check
    rates = {}
    for name in args.engines:
        samples = []
        for rows in (args.rows // bench.SMALL_SHARE, args.rows):
            data = Dataset("wordcount", rows, 1, None)
            is_ours = name == "downpour"
            engine = Engine(partial(downpour, workload, args.interval) if is_ours else partial(spark, workload, data))
            samples.append(bench.run_once(engine, data, 900, check))
        small, large = samples
        rates[name] = (large.lines - small.lines) / (large.wall_s - small.wall_s)
        costs = f"{large.wall_s:.2f} s wall, {large.cpu_s:.2f} s CPU, {large.rss_mib:.0f} MiB"
        print(f"{workload}, {name}: {rates[name]:,.0f} lines/s steady; {large.lines:,} lines in {costs}", flush=True)
    if workload == "running" and "downpour" in rates:
        args.top = rates["downpour"]
    if len(rates) == 2:
        print(f"{workload}: downpour has {rates['downpour'] / rates['spark']:.1f}x the steady rate of spark")


class Live:
    """The running count on a file that grows."""

    def __init__(self, folder: Path, interval_ms: int) -> None:
        self.input = (folder / "input").open("ab", buffering=0)
        self.reports, self.log = folder / "reports", folder / "log"
        command: Command = [*word_count("live", folder / "input", folder, interval_ms), "--listen", "127.0.0.1:0"]
        with self.reports.open("w") as reports, self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=reports, stderr=log)
        self.client = http.client.HTTPConnection(processes.announced(self.log, "answering queries at http://"))

    def count(self, word: str) -> int:
        self.client.request("GET", f"/drpc/count/{quote(word)}")
        return int(json.loads(self.client.getresponse().read())[0][1] or 0)

    def catch_up(self) -> None:
        mark = f"mark{time.time_ns()}"
        self.input.write(f"{mark}\n".encode())
        while self.count(mark) == 0:
            time.sleep(0.01)

    def feed(self, pieces: list[bytes], lines_per_s: float, seconds: float) -> None:
        """Appends the pieces, of equally many lines, in turn."""
        started, pause = time.perf_counter(), pieces[0].count(b"\n") / lines_per_s
        for turn in range(int(seconds / pause)):
            time.sleep(max(0, started + turn * pause - time.perf_counter()))
            self.input.write(pieces[turn % len(pieces)])

    def cpu_s(self) -> float:
        return processes.cpu_s(self.process.pid)

    def settle(self) -> None:
        """Waits for the merging of segments, which the first few checkpoints after a load set off."""
        before = -1.0
        while (used := self.cpu_s()) - before > 0.1:
            before = used
            time.sleep(1)

    def delays_ms(self, since: float) -> list[float]:
        """From each batch's time until its checkpoint was durable and its callback ran."""
        reports = [line.split() for line in self.reports.read_text().split("\n")[:-1]]
        return [float(delay) for at, _, delay in reports if int(at) >= since * 1000]


@contextmanager
def live(interval_ms: int) -> Iterator[Live]:
    with tempfile.TemporaryDirectory(dir=HOME / "runs") as folder:
        job = Live(Path(folder), interval_ms)
        try:
            yield job
        finally:
            job.process.send_signal(signal.SIGINT)
            job.process.wait()


def percentiles(values: list[float]) -> str:
    ordered = sorted(values)
    return ", ".join(f"p{rank} {ordered[(len(ordered) - 1) * rank // 100]:.2f} ms" for rank in (50, 90, 99, 100))


def sample(args: argparse.Namespace, lines_per_piece: int) -> list[bytes]:
    folder = bench.generate(Dataset("wordcount", args.rows, 1, None))
    lines = (folder / "input/part-0.txt").read_bytes().splitlines(keepends=True)
    starts = range(0, len(lines) - lines_per_piece + 1, lines_per_piece)
    return [b"".join(lines[start : start + lines_per_piece]) for start in starts]


def short_batches(args: argparse.Namespace) -> None:
    pieces = sample(args, 500)
    for lines_per_s in (10_000, 100_000, 500_000):
        with live(10) as job:
            since = time.time()
            job.feed(pieces, lines_per_s, args.seconds)
            job.catch_up()
            overrun, delays = time.time() - since - args.seconds, job.delays_ms(since)
        print(f"10 ms batches at {lines_per_s:,} lines/s: {len(delays)} batches, delay {percentiles(delays)}", end="")
        print(f"; all counted {overrun * 1000:.0f} ms after the last line", flush=True)


def cost_of_a_batch(args: argparse.Namespace) -> None:
    piece = b"".join(f"k{number}\n".encode() for number in range(1000))
    for keys in (1000, args.rows // 10):
        with live(50) as job:
            job.input.write(b"".join(f"k{number}\n".encode() for number in range(keys)))
            job.catch_up()
            job.feed([piece], 20_000, WARM_UP_S)
            job.settle()
            since, before = time.time(), job.cpu_s()
            job.feed([piece], 20_000, args.seconds)
            cost = (job.cpu_s() - before) / len(job.delays_ms(since))
        print(f"batches of 1,000 keys among {keys:,}: {cost * 1000:.2f} ms of CPU each", flush=True)


def lookups(args: argparse.Namespace) -> None:
    pieces = sample(args, 2000)
    words = pieces[0].decode().split()
    rate = args.top / 2
    with live(1000) as job:
        feeder = multiprocessing.get_context("fork").Process(
            target=job.feed, args=(pieces, rate, WARM_UP_S + args.seconds)
        )
        feeder.start()
        time.sleep(WARM_UP_S)
        processes.hurry(0)
        times: list[float] = []
        started = time.perf_counter()
        while feeder.is_alive():
            due = started + len(times) / LOOKUPS_PER_S
            time.sleep(max(0, due - time.perf_counter()))
            job.count(words[len(times) % len(words)])
            times.append((time.perf_counter() - due) * 1000)
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        job.catch_up()
        turns = range(int((WARM_UP_S + args.seconds) / (2000 / rate)))
        counts = [piece.split().count(words[0].encode()) for piece in pieces]
        if job.count(words[0]) != sum(counts[turn % len(counts)] for turn in turns):
            raise bench.Failed("wrong answer")
    print(f"{len(times)} lookups over HTTP at {rate:,.0f} lines/s: {percentiles(times)}")


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace], None]] = {
        "running": partial(compare, "running"),
        "windowed": partial(compare, "windowed"),
        "short": short_batches,
        "cost": cost_of_a_batch,
        "drpc": lookups,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--rows", type=int, default=DEFAULT_ROWS, help="a fifth of this many lines")
    parser.add_argument("--engines", nargs="+", choices=["downpour", "spark"], default=["downpour", "spark"])
    parser.add_argument("--interval", type=int, default=500, help="downpour's batches beside Spark, in ms")
    parser.add_argument("--seconds", type=float, default=5, help="how long each live input lasts")
    parser.add_argument("--top", type=float, default=4e6, help="drpc runs at half of these lines/s, or of running's")
    args = parser.parse_args()
    processes.keep_to_two_cores()
    (HOME / "runs").mkdir(exist_ok=True)
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
