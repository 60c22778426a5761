"""Measures a cluster on one machine: two workers beside one, what workers send each other, and recovery."""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import bench
import processes
from engines import HOME, ROOT, Command, downpour_program
from processes import wait_for
from sinks import running
from workloads import DEFAULT_ROWS, WORKLOADS, Dataset

TICKS_PER_S = 200

# Each tick's row shows its key's count, so none can appear before the state is back.
COUNTS = """
CREATE INPUT STREAM s (k STRING, tick LONG) SOURCE FileInput PROPERTIES (path = "${input}", follow = "true");
CREATE OUTPUT STREAM ticks (tick LONG, n LONG) SINK FileOutput PROPERTIES (path = "${output}");
INSERT INTO counts SELECT k, max(tick) AS tick, count(*) AS n FROM s GROUP BY k;
INSERT INTO ticks SELECT tick, n FROM counts WHERE tick >= 0 -- edited
;"""


class Cluster:
    """A nimbus and supervisors on a real etcd, all on loopback."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        etcd = stack.enter_context(running("etcd")).split()[0]
        self.shared = [f"--store=etcd://{etcd}/bench", f"--storage={folder}/storage"]
        self.daemon("nimbus", "nimbus", "--listen=127.0.0.1:0")
        self.url = "http://" + processes.announced(folder / "nimbus.log", "http://")
        self.supervisors: list[subprocess.Popen[bytes]] = []

    def daemon(self, command: str, name: str, *options: str) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.log").open("w") as log:
            line: Command = [downpour_program(), command, *self.shared, f"--data={self.folder / name}", *options]
            process = subprocess.Popen(line, stderr=log, env=os.environ | {"XDG_STATE_HOME": str(self.folder)})
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)
        return process

    def add_host(self, slots: int) -> None:
        number = len(self.supervisors) + 1
        options = [f"--slots={slots}", f"--host=127.0.0.{number}", "--stop-workers"]
        self.supervisors.append(self.daemon("supervisor", f"host{number}", *options))
        wait_for("a supervisor", lambda: f'"127.0.0.{number}"' in json.dumps(self.get("cluster")["supervisors"]))

    def run(self, *words: object) -> None:
        environment = {"DOWNPOUR_SERVER": self.url, "DOWNPOUR_TOKEN": (self.folder / "nimbus/token").read_text()}
        ended = subprocess.run([downpour_program(), *map(str, words)], capture_output=True, text=True, env=environment)
        if ended.returncode:
            raise bench.Failed(ended.stderr)

    def get(self, route: str) -> Any:
        return json.loads(processes.fetch(f"{self.url}/api/{route}"))

    def submit(self, script: Path, source: Path, workers: int, threads: int) -> Path:
        """Starts the job `job`, and returns the folder of its output."""
        output = Path(tempfile.mkdtemp(dir=self.folder))
        sizes = [f"--workers={workers}", f"--threads={threads}"]
        self.run("submit", script, "--name=job", "--fresh", *sizes, f"--set=input={source}", f"--set=output={output}")
        return output


@contextmanager
def cluster(hosts: int, slots: int) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(dir=HOME / "runs") as folder, ExitStack() as stack:
        started = Cluster(Path(folder), stack)
        for _ in range(hosts):
            started.add_host(slots)
        yield started


def run_to_end(on: Cluster, script: Path, source: Path, workers: int, threads: int) -> tuple[Path, float, Any]:
    """The job's output, the seconds from the workers' start until the last checkpoint, and its traffic."""
    bench.warm(source)
    output = on.submit(script, source, workers, threads)
    wait_for("the job's end", lambda: on.get("jobs/job")["state"] == "finished", 0.25)
    status = on.get("jobs/job/status")
    on.run("kill", "job")
    end = max(it["started_at"] + it["duration_ms"] for it in status["checkpoints"] if it["stage"] == "done")
    return output, (end - status["started_at"]) / 1000, status["traffic"]


def run_workload(on: Cluster, data: Dataset, workers: int, threads: int, checks: bool) -> tuple[float, Any]:
    folder = bench.generate(data)
    output, seconds, sent = run_to_end(on, ROOT / "queries" / f"{data.name}.cql", folder / "input", workers, threads)
    if checks:
        bench.check(data.workload, output, folder / "answer.parquet")
    shutil.rmtree(output)
    return seconds, sent


def scaling(args: argparse.Namespace) -> None:
    with cluster(1, 2) as on:
        for name in args.workloads:
            data = Dataset(name, args.rows, 1, None)
            runs = [
                [run_workload(on, data, *size, checks=turn == 0) for size in ((1, 2), (2, 1))]
                for turn in range(args.repeat)
            ]
            one, two = (statistics.median(pair[side][0] for pair in runs) for side in (0, 1))
            rates = f"{data.lines / one / 1e6:.1f} and {data.lines / two / 1e6:.1f} M lines/s"
            sent = runs[0][1][1]["bytes"] / data.lines
            print(f"{name}: {rates}, so two workers have {one / two:.0%}; {sent:.2f} bytes sent for a line", flush=True)


class Ticker(threading.Thread):
    """Appends numbered lines to the input, and notes when each is published."""

    def __init__(self, source: Path, output: Path) -> None:
        super().__init__(daemon=True)
        self.source, self.output, self.is_feeding, self.is_watching = source, output, True, True
        self.fed: list[float] = []
        self.published: list[tuple[float, list[tuple[int, ...]]]] = []
        self.start()

    def run(self) -> None:
        seen: set[str] = set()
        with self.source.open("ab", buffering=0) as source:
            while self.is_watching:
                if self.is_feeding:
                    source.write(f"{key(len(self.fed))},{len(self.fed)}\n".encode())
                    self.fed.append(time.monotonic())
                for name in {name for name in os.listdir(self.output) if name[0] not in "._"} - seen:
                    seen.add(name)
                    rows = [tuple(map(int, row.split(","))) for row in (self.output / name).read_text().split()]
                    self.published.append((time.monotonic(), rows))
                time.sleep(1 / TICKS_PER_S)

    def published_at(self, tick: int) -> float:
        def look() -> float | None:
            return next((at for at, rows in self.published if any(row[0] >= tick for row in rows)), None)

        return float(wait_for("output", look))

    def check(self, count: int) -> None:
        self.is_feeding = False
        time.sleep(0.1)
        wait_for("all rows", lambda: sum(len(rows) for _, rows in self.published) >= len(self.fed))
        self.is_watching = False
        rows = sorted(row for _, rows in self.published for row in rows)
        if rows != [(tick, count) for tick in range(len(self.fed))]:
            raise bench.Failed("wrong answer")


def key(number: int) -> str:
    return f"customer-{number * 2654435761 % 2**40:013}"


def start_counting(on: Cluster, keys: int, workers: int) -> Ticker:
    script, source = on.folder / "counts.cql", on.folder / "input"
    script.write_text(COUNTS)
    source.write_text("".join(f"{key(number)},-1\n" for number in range(keys)))
    ticker = Ticker(source, on.submit(script, source, workers, 1))
    ticker.published_at(TICKS_PER_S)
    return ticker


def traffic(_: argparse.Namespace) -> None:
    for workers in (2, 4, 8):
        with cluster(1, workers) as on:
            ticker = start_counting(on, 0, workers)
            before = on.get("jobs/job/status")["traffic"]
            time.sleep(3)
            after = on.get("jobs/job/status")["traffic"]
            ticker.check(1)
        epochs, messages, size = (after[name] - before[name] for name in ("epochs", "messages", "bytes"))
        print(f"{workers} workers: {messages / epochs:.0f} messages and {size / epochs:.0f} bytes an epoch", flush=True)


def recovery(args: argparse.Namespace) -> None:
    with cluster(3, 2) as on:
        ticker = start_counting(on, args.keys, 2)
        job = on.get("jobs/job")
        stored = sum(path.stat().st_size for path in Path(job["checkpoints"], "state").iterdir())
        memory = sum(operator["state_bytes"] for operator in on.get("jobs/job/status")["operators"])
        print(f"{args.keys:,} keys: {stored >> 20} MiB stored, {memory >> 20} MiB in memory")

        def kill_worker(turn: int) -> None:
            os.kill(on.get("jobs/job")["workers"][turn % 2]["pid"], signal.SIGKILL)

        def lose_host(turn: int) -> None:
            """A host that is lost closes no connection."""
            workers = on.get("jobs/job")["workers"]
            host = workers[turn % len(workers)]["host"]
            supervisor = on.supervisors[int(host.rsplit(".", 1)[1]) - 1]
            for pid in [supervisor.pid] + [worker["pid"] for worker in workers if worker["host"] == host]:
                os.kill(pid, signal.SIGSTOP)
                on.stack.callback(os.kill, pid, signal.SIGKILL)

        def upgrade(turn: int) -> None:
            script = on.folder / "counts.cql"
            script.write_text(COUNTS.replace("-- edited", f"AND n < {1000 + turn}"))
            on.run("upgrade", script, "--name=job", f"--set=input={ticker.source}", f"--set=output={ticker.output}")

        def rebalance(turn: int) -> None:
            on.run("rebalance", "job", f"--workers={1 + turn % 2}", f"--threads={2 - turn % 2}")

        for act, is_fault in ((kill_worker, True), (upgrade, False), (rebalance, False), (lose_host, True)):
            times = []
            for turn in range(args.repeat * (2 if act is rebalance else 1)):
                if act is lose_host:
                    on.add_host(2)
                time.sleep(args.rest + turn * 0.3)
                began, last = time.monotonic(), len(ticker.published) - 1
                act(turn)
                resumed = ticker.published_at(len(ticker.fed))
                gaps = [later - earlier for (earlier, _), (later, _) in pairwise(ticker.published[last:])]
                times.append(resumed - began if is_fault else max(gaps))
            measure = "until new output" if is_fault else "longest pause in the output"
            print(f"{act.__name__}, {measure}: {', '.join(f'{seconds:.2f}' for seconds in times)} s", flush=True)
        ticker.check(2)


def main() -> None:
    parts = {"scaling": scaling, "traffic": traffic, "recovery": recovery}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rows", type=int, default=DEFAULT_ROWS)
    parser.add_argument("--keys", type=int, default=2_400_000, help="the size of the state that recovers")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--rest", type=float, default=2, help="seconds between one disturbance and the next")
    args = parser.parse_args()
    processes.keep_to_two_cores()
    (HOME / "runs").mkdir(exist_ok=True)
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
