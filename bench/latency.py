"""From a TCP line in to a TCP line out, through a running total for each key, under a fixed offered load."""

import hashlib
import json
import select
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

import processes
from bench import Failed, work_folder
from engines import HOME, PEERS, ROOT, Command, downpour_run, java
from tables import print_header, print_row

QUANTILES = ["p50", "p99", "p99.9", "max"]
HEADER = ["Engine", *(f"{name}, ms" for name in QUANTILES), "Cores busy"]
TOTAL_BYTES = 8
KEY_BYTES, LARGE_KEY_BYTES = 8, 248
LOW_PAUSE_JVM = ["-XX:+UseZGC", "-Xms1g", "-XX:+AlwaysPreTouch"]


@dataclass(frozen=True)
class Case:
    label: str
    engine: str
    mode: str = ""
    warm_up_s: int = 2


CASES = [
    Case("A plain echo", "echo"),
    Case("downpour", "downpour", "checkpoints"),
    Case("downpour, no checkpoints", "downpour", "none"),
    Case("downpour, large state", "downpour", "large"),
    Case("downpour, large state, no checkpoints", "downpour", "large-none"),
    Case("downpour, one thread", "downpour", "one-thread"),
    Case("Flink", "flink", warm_up_s=15),
    Case("Flink, chained on one thread", "flink-chained", warm_up_s=15),
]
# One case's p99 over another's.
RATIOS = [(CASES[1], CASES[2]), (CASES[3], CASES[4]), (CASES[1], CASES[6]), (CASES[5], CASES[7])]


def load_program() -> Path:
    source = ROOT / "programs/load.rs"
    program = HOME / "programs" / f"load-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"
    if not program.exists():
        program.parent.mkdir(exist_ok=True)
        subprocess.run(["rustc", "-O", "--edition=2024", source, "-o", program], check=True)
    return program


def engine_command(case: Case, ports: list[str], work: Path) -> Command:
    if case.engine == "echo":
        return [load_program(), "echo", *ports]
    if case.engine == "downpour":
        interval = ["--checkpoint-interval=1h"] if case.mode.endswith("none") else []
        threads = ["--threads=1"] if case.mode == "one-thread" else []
        run = downpour_run("latency", work / "checkpoint", input=ports[0], output=ports[1])
        return [*run, "--listen=127.0.0.1:0", *interval, *threads]
    flink = java("FlinkLatency", sorted(PEERS.glob("*.java")), work, jvm=LOW_PAUSE_JVM)
    return [*flink, case.engine, *ports, work / "checkpoint"]


def load_command(case: Case, args: Namespace) -> Command:
    # At the default rate, the large state's time is enough to rewrite as many keys as it has.
    large = (args.seconds or 50, (args.state << 20) // (LARGE_KEY_BYTES + TOTAL_BYTES), LARGE_KEY_BYTES)
    sizes = large if case.mode.startswith("large") else (args.seconds or 20, args.keys, KEY_BYTES)
    replies = "amounts" if case.engine == "echo" else "totals"
    return [load_program(), replies, *map(str, (args.rate, case.warm_up_s, *sizes))]


def next_line(load: subprocess.Popen[bytes], engine: subprocess.Popen[bytes] | None = None) -> str:
    assert load.stdout
    while not select.select([load.stdout], [], [], 1)[0]:
        if engine and engine.poll() is not None:
            raise Failed("the engine ended early")
    if line := load.stdout.readline():
        return line.decode()
    raise Failed("the load generator gave up")


def measure(case: Case, args: Namespace) -> float:
    """Prints the case's row and returns its p99."""

    def hurry() -> None:
        if not processes.hurry(0):
            print("without real-time priority, the load generator's own waits count too", file=sys.stderr)

    with work_folder("latency") as work:
        load = subprocess.Popen(load_command(case, args), stdin=PIPE, stdout=PIPE, bufsize=0, preexec_fn=hurry)
        try:
            with processes.started(engine_command(case, next_line(load).split(), work), work) as engine:
                next_line(load, engine)
                began, cpu_before = time.monotonic(), processes.cpu_s(engine.pid)
                nanos = json.loads(next_line(load, engine))
                cores = (processes.cpu_s(engine.pid) - cpu_before) / (time.monotonic() - began)
        finally:
            load.kill()
            load.wait()
    print_row([case.label, *(f"{nanos[name] / 1e6:.3f}" for name in QUANTILES), f"{cores:.2f}"])
    if args.each_second:
        print("p99 of each second, ms:", *(f"{ns / 1e6:.2f}" for ns in nanos["p99 of each second"]), file=sys.stderr)
    return float(nanos["p99"])


def run(args: Namespace) -> int:
    processes.keep_to_two_cores()
    print_header(HEADER)
    chosen = [case for case in CASES if case.engine in args.engines and case.mode in ("", *args.modes)]
    p99 = {case: measure(case, args) for case in chosen}
    for case, other in RATIOS:
        if case in p99 and other in p99:
            print(f"p99 of [{case.label}] is {p99[case] / p99[other]:.2f}x that of [{other.label}]", file=sys.stderr)
    return 0
