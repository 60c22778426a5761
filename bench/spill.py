"""A keyed job whose state is many times its memory, beside Flink on RocksDB with as much managed memory."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

import bench
import processes
from engines import Command, Engine, Job, downpour, flink
from tables import print_header, print_row
from workloads import Dataset, Workload

HEADER = ["Visits", "Run", "Rows a second", "Seconds", "CPU seconds", "Peak MiB", "Peak over the limit"]
LABELS = {
    "unlimited": "downpour, no limit",
    "limited": "downpour",
    "killed": "downpour, killed and resumed",
    "flink": "Flink on RocksDB",
}
STATE_OVER_MEMORY = 10
ROWS_PER_KEY = 2
KILL_AT_SHARE = 0.6  # of the rows: by then all state exists
REVISITS = {"uniform": "pick(i, 1, $keys)", "skewed": "(zipf(i, 1) * 1000003) % $keys"}


def dataset(visits: str, args: Namespace) -> Dataset:
    """Each key's first row brings its note. As many rows again then return to keys at random."""
    keys = ((args.state or args.memory * STATE_OVER_MEMORY) << 20) // args.note_bytes
    pieces = ", ".join(f"hex(hash(draw(i, 3) // 2 + {n}) | (1::UBIGINT << 63))" for n in range(args.note_bytes // 16))
    workload = Workload(
        streams={
            "payments.csv": f"""concat(i, ',', person(if(i < $keys, i, {REVISITS[visits]})), ',',
                1 + pick(i, 2, 1000), ',', if(i < $keys, concat({pieces}), ''))"""
        },
        columns={"id": "BIGINT", "total": "BIGINT", "mark": "TEXT"},
        answer="""
            SELECT id, (sum(amount) OVER so_far)::BIGINT, max(mark) OVER so_far
            FROM (SELECT id, account, amount, note[:8] AS mark FROM read_csv('$input/*', header=false,
                auto_detect=false, columns={id: 'BIGINT', account: 'TEXT', amount: 'BIGINT', note: 'TEXT'}))
            WINDOW so_far AS (PARTITION BY account ORDER BY id ROWS UNBOUNDED PRECEDING)""",
        keys=keys,
    )
    return Dataset("spill", keys * ROWS_PER_KEY, args.seed, None, workload)


def limited(memory_mib: int, job: Job) -> list[Command]:
    return [[*command, f"--memory={memory_mib}MiB"] for command in downpour(job)]


def on_rocksdb(memory_mib: int, job: Job) -> list[Command]:
    return [[*command, f"{memory_mib}m"] for command in flink("FlinkSpill", job)]


def killed_and_resumed(data: Dataset, args: Namespace) -> float:
    """Returns the higher peak of the two processes."""
    peaks = []

    def kill_first(job: Job) -> list[Command]:
        [command] = limited(args.memory, job)
        published: dict[Path, int] = {}
        with processes.started(command, job.scratch) as process:

            def is_midway() -> bool:
                peaks.append(processes.peak_mib(process.pid))
                for path in set(job.output.glob("[!._]*")) - set(published):
                    published[path] = path.read_bytes().count(b"\n")
                return sum(published.values()) >= data.lines * KILL_AT_SHARE

            processes.wait_for("most of the output", is_midway, 0.02, args.timeout)
        if sum(published.values()) == data.lines:
            raise bench.Failed("the job was done before it could be killed: give it more --state")
        return [command]

    resumed = bench.run_once(Engine(kill_first), data, args.timeout)
    return max(resumed.rss_mib, *peaks)


def run(args: Namespace) -> int:
    processes.keep_to_two_cores()
    engines = {
        "unlimited": Engine(downpour),
        "limited": Engine(partial(limited, args.memory)),
        "flink": Engine(partial(on_rocksdb, args.memory)),
    }
    print_header(HEADER, labels=2)
    notes = []
    for visits in args.visits:
        data, rates = dataset(visits, args), {}
        for name in args.runs:
            if name in ("unlimited", "killed") and visits != args.visits[0]:
                continue  # the state is the same
            if name == "killed":
                costs, peak = ["", "", ""], killed_and_resumed(data, args)
            else:
                sample = bench.run_once(engines[name], data, args.timeout)
                rates[name], peak = data.lines / sample.wall_s, sample.rss_mib
                costs = [f"{rates[name]:,.0f}", f"{sample.wall_s:.1f}", f"{sample.cpu_s:.1f}"]
            print_row([visits, LABELS[name], *costs, f"{peak:,.0f}", f"{peak / args.memory:.2f}×"])
        if {"limited", "flink"} <= set(rates):
            notes.append(f"{visits}: downpour has {rates['limited'] / rates['flink']:.2f}x the rate of Flink")
    print(*notes, sep="\n", file=sys.stderr)
    return 0
