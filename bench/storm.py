#!/usr/bin/env python3
"""Runs the same acked word count on downpour and on Storm's LocalCluster, and checks every count."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines import HOME, JVM, PEERS

SOURCES = PEERS / "storm"
JARS = HOME / "storm-2.8.3"
WORDS_PER_LINE = 10
PARK = "org.apache.storm.policy.WaitStrategyPark"

Report = dict[str, Any]


@dataclass(frozen=True)
class Tuning:
    """The tasks are always 5, 8 and 12. `executors` says how many threads Storm gives each component."""

    executors: tuple[int, int, int]
    batch: int
    pending: int
    park_us: int | None = None

    def __str__(self) -> str:
        waiting = f"parks {self.park_us} us" if self.park_us else "default waits"
        return f"threads {'+'.join(map(str, self.executors))}, batch {self.batch}, pending {self.pending}, {waiting}"

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = {
            "topology.producer.batch.size": self.batch,
            "topology.max.spout.pending": self.pending,
            "topology.disable.loadaware.messaging": True,
            "topology.stats.sample.rate": 0.001,
            "topology.acker.executors": 1,
        }
        for waiter in ("spout", "bolt") if self.park_us else ():
            config |= {f"topology.{waiter}.wait.strategy": PARK, f"topology.{waiter}.wait.park.microsec": self.park_us}
        return config


TUNINGS = [
    Tuning((5, 8, 12), 1, 1000),
    Tuning((1, 1, 1), 1, 500, 50),
    Tuning((1, 1, 1), 500, 2000, 500),
    Tuning((1, 1, 1), 2000, 5000, 500),
]


class Bench:
    def __init__(self, example: Path, folder: Path, seconds: int, seed: int) -> None:
        self.example, self.seconds = example, seconds
        self.input, self.output, self.folder = folder / "sentences", folder / "counts", folder
        chance = random.Random(seed)
        words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 10))) for _ in range(30_000)]
        drawn = chance.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=100_000 * WORDS_PER_LINE)
        self.lines = [drawn[at : at + WORDS_PER_LINE] for at in range(0, len(drawn), WORDS_PER_LINE)]
        self.input.write_text("".join(" ".join(line) + "\n" for line in self.lines))

    def checked(self, name: str, report: Report) -> Report:
        """Spout i of n emits the lines i, i + n, ... round and round, so its number of emits gives the counts."""
        expected: Counter[str] = Counter()
        for index, emitted in enumerate(report["emitted"]):
            own = self.lines[index :: len(report["emitted"])]
            rounds, rest = divmod(emitted, len(own))
            expected.update({word: rounds * n for word, n in Counter(w for line in own for w in line).items()})
            expected.update(word for line in own[:rest] for word in line)
        if report["failed"] or sorted(self.output.read_text().splitlines()) != sorted(
            f"{word} {count}" for word, count in (+expected).items()
        ):
            sys.exit(f"{name}: wrong counts, or failed tuples: {report}")
        report["lines_per_s"] = report["acked"] / self.seconds
        cells = [f"{report['lines_per_s'] * WORDS_PER_LINE / 1e6:.3f} M words/s"]
        cells += [f"{key[:3]} {report[key]} us" for key in ("p50_us", "p99_us") if report.get(key) is not None]
        cells += [f"{report['cores']:.1%} of a core"] if "cores" in report else []
        print(f"{name}: {', '.join(cells)}", flush=True)
        return report

    def downpour(self, name: str, *options: str) -> Report:
        command: list[str | Path] = [self.example, self.input, f"--seconds={self.seconds}", *options]
        command += ["--checkpoint", self.folder / "checkpoint", "--fresh"]
        with self.output.open("w") as counts:
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=counts, stderr=subprocess.PIPE, text=True)
            assert process.stderr
            messages = process.stderr.read()
            usage = os.wait4(process.pid, 0)[2]
        if "report " not in messages:
            sys.exit(messages)
        cost = {"cores": (usage.ru_utime + usage.ru_stime) / (time.perf_counter() - started)}
        return self.checked(f"downpour, {name}", json.loads(messages.rpartition("report ")[2]) | cost)

    def storm(self, cluster: "subprocess.Popen[str]", tuning: Tuning, rate: int, warm_up: int) -> Report:
        assert cluster.stdin and cluster.stdout
        order = {"input": str(self.input), "output": str(self.output), "rate": rate, "warm_up": warm_up}
        order |= {"seconds": self.seconds, "executors": tuning.executors, "config": tuning.config()}
        print(json.dumps(order), file=cluster.stdin, flush=True)
        log: deque[str] = deque(maxlen=30)
        for line in cluster.stdout:
            if line.startswith("report "):
                return self.checked(f"Storm, {tuning}", json.loads(line.removeprefix("report ")))
            log.append(line)
        sys.exit(f"{''.join(log)}Storm ended without a report")


def start_storm(folder: Path) -> "subprocess.Popen[str]":
    if not JARS.exists():
        plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        subprocess.run(["mvn", "-B", "-q", "-f", SOURCES / "pom.xml", f"-DoutputDirectory={JARS}", plugin], check=True)
    source = SOURCES / "StormWordCount.java"
    subprocess.run(["javac", "-proc:none", "-cp", f"{JARS}/*", "-d", folder, source], check=True)
    options = [*JVM, f"-Djava.io.tmpdir={folder}", f"-Dstorm.log.dir={folder}"]
    command = ["java", *options, "-cp", f"{folder}:{JARS}/*", source.stem]
    return subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=Path, help="a release build of the example throughput_vs_latency")
    parser.add_argument("--seconds", type=int, default=3, help="of each measurement")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.example.absolute(), Path(folder), args.seconds, args.seed)
        with start_storm(Path(folder)) as cluster:
            print("Flat out")
            runs = [bench.storm(cluster, tuning, 0, 2 if index else 8) for index, tuning in enumerate(TUNINGS)]
            top = max(run["lines_per_s"] for run in runs)
            rate = round(top / 2)
            print(f"At {rate} sentences a second")
            able = [tuning for tuning, run in zip(TUNINGS, runs, strict=True) if run["lines_per_s"] > rate]
            p99 = min(bench.storm(cluster, tuning, rate, 2)["p99_us"] for tuning in able)
        paced = bench.downpour("at that rate", f"--rate={rate}")
        bench.downpour("at that rate beside 8 blocking tasks", f"--rate={rate}", "--blocking-tasks=8")
        flat_out = bench.downpour("flat out")
        bench.downpour("flat out beside 8 blocking tasks", "--blocking-tasks=8")
        bench.downpour("idle", "--rate=0", "--warm-up=7")
    print(f"Against Storm's best of each: {flat_out['lines_per_s'] / top:.1f}x the rate", end=", ")
    print(f"1/{p99 / paced['p99_us']:.1f} of the p99 latency")


if __name__ == "__main__":
    main()
