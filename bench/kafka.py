"""Kafka to Kafka, exactly once: the records that each engine moves for a second of its own CPU time."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from bench import SMALL_SHARE, Failed, Sample, check, connect, cost_of, generate, visible_files, work_folder
from engines import HOME, PEERS, ROOT, Command, downpour_run, java
from workloads import KAFKA_WORKLOADS, WORKLOADS, Dataset

CONNECTOR = HOME / "flink-kafka"
REQUESTS = WORKLOADS["filter"]
HEADER = ["workload", "engine", "records", "wall s", "CPU s", "small CPU s", "RSS MiB", "records/s", "records/CPU s"]


def install_connector() -> None:
    if not CONNECTOR.exists():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        with tempfile.TemporaryDirectory(dir=HOME) as work:
            pom = shutil.copy(PEERS / "kafka/pom.xml", work)
            subprocess.run(["mvn", "-B", "-q", "-f", pom, f"-DoutputDirectory={work}/jars", goal], check=True)
            Path(work, "jars").rename(CONNECTOR)


@contextmanager
def broker(folder: Path) -> Iterator[str]:
    """It runs until its input closes."""
    command: Command = [ROOT.parent / "scripts/servers", "run", "kafka", folder]
    settings = os.environ | {"DOWNPOUR_JAVA_OPTIONS": "-Xmx1g -XX:+UseParallelGC"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=settings, text=True) as server:
        addresses = server.stdout.readline().split() if server.stdout else []
        if not addresses:
            raise Failed("the broker did not start")
        yield addresses[0]


@dataclass(frozen=True)
class Rig:
    brokers: str
    compression: str
    work: Path
    timeout: int

    def java(self, main_class: str, *arguments: str | Path) -> Command:
        sources = [PEERS / "FlinkSetup.java", *sorted(PEERS.glob("kafka/*.java"))]
        return [*java(main_class, sources, self.work, f":{CONNECTOR}/*"), *arguments]

    def topics(self, topic: str, *arguments: str | Path) -> None:
        subprocess.run(self.java("Topics", self.brokers, topic, *arguments), check=True, timeout=self.timeout)

    def job(self, engine: str, source: str, target: str, least: int, checkpoint: Path) -> Command:
        if engine == "downpour":
            kafka = {"brokers": self.brokers, "compression": self.compression}
            return downpour_run("kafka", checkpoint, input=source, output=target, least_status=least, **kafka)
        api = engine.removeprefix("flink-")
        return self.java("FlinkKafka", api, self.brokers, source, target, str(least), self.compression, checkpoint)

    def fill(self, data: Dataset) -> str:
        topic = f"requests-{uuid.uuid4()}"
        self.topics(topic, "fill", self.compression, *sorted(visible_files(generate(data) / "input")))
        return topic

    def answer(self, data: Dataset, least: int) -> Path:
        path = self.work / f"answer-{data.rows}-{least}.parquet"
        if not path.exists():
            query = REQUESTS.answer.replace("$input", str(generate(data) / "input"))
            with connect() as db:
                db.sql(query.replace("status = 500", f"status >= {least}")).write_parquet(str(path))
        return path

    def run_once(self, engine: str, data: Dataset, source: str, least: int) -> Sample:
        target = f"chosen-{uuid.uuid4()}"
        folder = self.work / target
        (folder / "output").mkdir(parents=True)
        self.topics(target, "create")
        cost = cost_of([self.job(engine, source, target, least, folder / "checkpoint")], folder, self.timeout)
        self.topics(target, "drain", folder / "output/committed.csv")
        check(REQUESTS, folder / "output", self.answer(data, least))
        shutil.rmtree(folder)
        return Sample(data.lines, **cost)


def least_cpu(rig: Rig, engine: str, data: Dataset, source: str, least: int, repeat: int) -> Sample:
    """Noise only adds time, and a slope between two single runs has the noise of both."""
    return min((rig.run_once(engine, data, source, least) for _ in range(repeat)), key=lambda sample: sample.cpu_s)


def compare(rig: Rig, args: Namespace) -> None:
    sizes = [Dataset("filter", rows, 1, None) for rows in (args.rows // SMALL_SHARE, args.rows)]
    topics = [rig.fill(data) for data in sizes]
    print("|", " | ".join(HEADER), "|\n|", " --- |" * len(HEADER))
    for workload in args.workloads:
        rates = {}
        for engine in args.engines:
            least = KAFKA_WORKLOADS[workload]
            small, large = (
                least_cpu(rig, engine, data, topic, least, args.repeat)
                for data, topic in zip(sizes, topics, strict=True)
            )
            more = large.lines - small.lines
            rates[engine] = more / (large.cpu_s - small.cpu_s)
            costs = f"{large.lines:,} | {large.wall_s:.2f} | {large.cpu_s:.2f} | {small.cpu_s:.2f}"
            gap = large.wall_s - small.wall_s
            steady = f"{more / gap:,.0f}" if gap > 0.1 * large.wall_s else "too few rows"
            cells = [workload, engine, costs, f"{large.rss_mib:.0f}", steady, f"{rates[engine]:,.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
        if (ours := rates.pop("downpour", None)) and rates:
            peer = max(rates, key=rates.__getitem__)
            print(f"{workload}: downpour has {ours / rates[peer]:.2f}x the records/CPU s of {peer}", file=sys.stderr)


def run(args: Namespace) -> int:
    install_connector()
    with work_folder("kafka") as work, nullcontext(args.brokers) if args.brokers else broker(work / "broker") as at:
        compare(Rig(at, args.compression, work, args.timeout), args)
    return 0
