"""Runs each query in both engines, checks the answers and reports."""

import json
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import bench
from bench import SMALL_SHARE, Failed, Sample
from engines import HOME, JVM, PEERS, downpour_run, java
from nexmark import data
from nexmark.queries import HERE, QUERIES, Query

HEADER = ["query", "events", "Flink s", "Flink events/s", "downpour s", "downpour events/s", "MiB", "lead"]

Runner = Callable[[Query, int, Path], Sample]


class Flink:
    """One JVM for all jobs, as in a standing cluster, so that its compiled code stays warm."""

    def __init__(self, timeout: int) -> None:
        self.timeout = timeout
        self.process: subprocess.Popen[str] | None = None
        self.scratch = Path(tempfile.mkdtemp(prefix="nexmark-flink-", dir=HOME / "runs"))

    def start(self) -> subprocess.Popen[str]:
        sources = [*sorted(HERE.glob("*.java")), PEERS / "FlinkSetup.java", PEERS / "FlinkSql.java"]
        # The heap is touched at the start, so that no job waits for fresh memory.
        command = java("FlinkNexmark", sources, self.scratch, jvm=[*JVM, "-XX:+AlwaysPreTouch"])
        with (self.scratch / "log").open("w") as log:
            return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True)

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def run(self, query: Query, events: int, work: Path) -> Sample:
        self.process = self.process or self.start()
        assert self.process.stdin and self.process.stdout
        (work / "job.sql").write_text(query.flink_script(data.inputs(query, events)))
        job = [work / "job.sql", work / "output", self.scratch / work.name, data.LABELS, *query.folders]
        print(*job, sep="\t", file=self.process.stdin, flush=True)
        is_over = select.select([self.process.stdout], [], [], self.timeout)[0]
        if not (cost := self.process.stdout.readline().split() if is_over else None):
            self.stop()
            shutil.copy(self.scratch / "log", work)
            raise Failed("the job failed" if is_over else f"no result in {self.timeout} s")
        return Sample(events, float(cost[0]), float(cost[1]), rss_mib=0)


def downpour(timeout: int) -> Runner:
    def run(query: Query, events: int, work: Path) -> Sample:
        (work / "job.cql").write_text(query.cql_script())
        paths = data.inputs(query, events) | {"labels": data.LABELS, "output": work / "output"}
        command = downpour_run(str(work / "job"), work / "checkpoint", **paths)
        return Sample(events, **bench.cost_of([command], work, timeout))

    return run


def median_run(runner: Runner, query: Query, events: int, repeat: int, answer: data.Answer | None) -> Sample:
    """The run of median length among `repeat`. The last one's output is checked."""
    samples = []
    for remaining in reversed(range(repeat)):
        for folder in data.inputs(query, events).values():
            bench.warm(folder)
        os.sync()  # so that no run waits for what was written or removed before it
        with bench.work_folder(f"nexmark-{query.name}") as work:
            samples.append(runner(query, events, work))
            if answer and not remaining:
                answer.check(work / "output")
    return sorted(samples, key=lambda sample: sample.wall_s)[repeat // 2]


def measure(runner: Runner, query: Query, events: int, repeat: int, answer: data.Answer) -> dict[str, Any]:
    try:
        # The first run compiles the query's operators in a JVM, and is not counted.
        median_run(runner, query, events // SMALL_SHARE, 1, None)
        small = median_run(runner, query, events // SMALL_SHARE, repeat, None)
        large = median_run(runner, query, events, repeat, answer)
    except Failed as reason:
        return {"status": "failed", "reason": str(reason)}
    steady = bench.steady_rate(small, large)
    return {"status": "ok", "steady_events_per_s": steady, "small": asdict(small), "large": asdict(large)}


def cells(result: dict[str, Any]) -> list[str]:
    def of(engine: str) -> list[str]:
        found = result.get(engine, {})
        if found.get("status") != "ok":
            return ["-", found.get("status", "-")]
        steady = found["steady_events_per_s"]
        return [f"{found['large']['wall_s']:.2f}", f"{steady:,.0f}" if steady else "too few events"]

    memory = result.get("downpour", {}).get("large", {}).get("rss_mib")
    ends = [f"{memory:.0f}" if memory else "-", f"{result['lead']:.1f}x" if result["lead"] else "-"]
    return [result["query"], f"{result['events']:,}", *of("flink-sql"), *of("downpour"), *ends]


def table_row(texts: list[str]) -> str:
    return "| " + " | ".join(map(str.rjust, texts, (5, 10, 7, 14, 10, 17, 5, 6))) + " |"


def compare(query: Query, runners: dict[str, tuple[Runner, int]], events: int) -> dict[str, Any]:
    answer = data.Answer(query, events)
    results = {engine: measure(runner, query, events, repeat, answer) for engine, (runner, repeat) in runners.items()}
    ours, theirs = (results.get(engine, {}).get("steady_events_per_s") for engine in ("downpour", "flink-sql"))
    return {"query": query.name, "events": events, "lead": ours / theirs if ours and theirs else None} | results


def run(args: Namespace) -> int:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    (HOME / "runs").mkdir(exist_ok=True)
    flink = Flink(args.timeout)
    known = {"flink-sql": (flink.run, 1), "downpour": (downpour(args.timeout), args.repeat)}
    table = sys.stderr if args.json else sys.stdout
    print(table_row(HEADER), table_row(["---"] * len(HEADER)), sep="\n", file=table)
    leads, has_failed = {}, False
    try:
        for query in map(QUERIES.__getitem__, args.queries):
            result = compare(query, {engine: known[engine] for engine in args.engines}, query.events(args.events))
            print(table_row(cells(result)), file=table, flush=True)
            if args.json:
                print(json.dumps(result), flush=True)
            for engine in (engine for engine in args.engines if result[engine]["status"] == "failed"):
                print(f"{query.name}, {engine}: {result[engine]['reason']}", file=sys.stderr)
                has_failed = True
            if result["lead"]:
                leads[query.name] = result["lead"]
    finally:
        flink.stop()
        shutil.rmtree(flink.scratch)
    if leads:
        mean, least = statistics.geometric_mean(leads.values()), min(leads, key=leads.__getitem__)
        summary = f"over {len(leads)} queries, the lead has a geometric mean of {mean:.1f}x"
        print(f"{summary}; the least is {leads[least]:.1f}x, in {least}", file=sys.stderr)
    return int(has_failed)
