"""Measures what it costs a job to have its page open, a sample of its rows shown, and its metrics scraped."""

import json
import statistics
import threading
import time
from argparse import Namespace
from typing import Any
from urllib.parse import quote

import bench
from engines import Command, Engine, Job, downpour
from processes import fetch, free_port
from workloads import Dataset

COST_MAX = 0.03
ROUND_S = 1.0
RETRY_S = 0.02


class Watcher(threading.Thread):
    """Asks each second what the job's page and Prometheus ask. Its own CPU time is not counted."""

    def __init__(self) -> None:
        super().__init__()
        self.address = f"127.0.0.1:{free_port()}"
        self.over = threading.Event()
        self.rounds = 0

    def commands(self, job: Job) -> list[Command]:
        self.start()
        return [[*command, "--listen", self.address] for command in downpour(job)]

    def get(self, path: str) -> Any:
        body = fetch(f"http://{self.address}{path}")
        return body if path == "/metrics" else json.loads(body)

    def ask_all(self) -> None:
        job = f"/api/jobs/{quote(self.get('/api/jobs')[0]['name'], safe='')}"
        source = self.get(f"{job}/status")["operators"][0]["id"]
        for path in (job, f"{job}/why", f"{job}/history", f"{job}/sample/{quote(source, safe='')}", "/metrics"):
            self.get(path)

    def run(self) -> None:
        while not self.over.is_set():
            due = time.monotonic() + ROUND_S
            try:
                self.ask_all()
                self.rounds += 1
            except OSError:  # the job does not listen yet, or no longer
                due = time.monotonic() + RETRY_S
            self.over.wait(due - time.monotonic())


def watched_cpu_s(data: Dataset, timeout: int) -> float:
    watcher = Watcher()
    try:
        sample = bench.run_once(Engine(watcher.commands), data, timeout)
    finally:
        watcher.over.set()
    watcher.join()
    if watcher.rounds < max(1, int(sample.wall_s / ROUND_S) - 1):
        raise bench.Failed(f"only {watcher.rounds} rounds of requests were answered in {sample.wall_s:.1f} s")
    return sample.cpu_s


def run(args: Namespace) -> int:
    print("| workload | alone, CPU s | watched, CPU s | cost |\n|---|---:|---:|---:|")
    costs = []
    for name in args.workloads:
        data = Dataset(name, args.rows, args.seed, args.keys)
        pairs = [
            (bench.run_once(Engine(downpour), data, args.timeout).cpu_s, watched_cpu_s(data, args.timeout))
            for _ in range(args.repeat)
        ]
        alone, watched = (statistics.median(times) for times in zip(*pairs, strict=True))
        costs.append(watched / alone - 1)
        print(f"| {name} | {alone:.2f} | {watched:.2f} | {costs[-1]:+.1%} |", flush=True)
    return int(max(costs) >= COST_MAX)
