"""Breaks a cluster in many ways while numbers flow from Kafka through a CQL script, a stream job and a topology.

The first two must lose and repeat none, and the topology must lose none. The seed fixes the faults and the choices in
them, but not the timing. SIGTERM ends a run after the present fault, with the last checks and the summary.
"""

import argparse
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from cluster import HERE, SCHEMES, Cluster
from faults import FAULTS, Targets, Trial
from ledger import JOBS, Ledger
from soak import KINDS, VICTIM, Soak
from usage import Usage
from waiting import Failure, Stalls, wait_for


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/faults/run", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--faults", type=int, help="how many; by default each kind once")
    length.add_argument(
        "--soak", type=float, metavar="MINUTES", help="spare some processes, and fail if they or the disks grow"
    )
    parser.add_argument("--only", nargs="+", choices=FAULTS, metavar="KIND", help="%(choices)s")
    parser.add_argument("--store", choices=SCHEMES, default="etcd")
    parser.add_argument(
        "--store-timeout", type=int, metavar="SECONDS", help="for a machine on which elections are slow"
    )
    parser.add_argument("--no-tls", action="store_true")
    parser.add_argument("--rate", type=int, default=1000, help="records a second (%(default)s)")
    parser.add_argument(
        "--binaries",
        type=Path,
        default=HERE.parents[1] / "target" / "release",
        help="the folder with downpour and examples/fault_numbers (target/release)",
    )
    parser.add_argument("--keep", action="store_true", help="keep the logs and usage.csv even if all is well")
    options = parser.parse_args()
    possible = KINDS if options.soak else list(FAULTS)
    options.only = options.only or possible
    if unfit := [kind for kind in options.only if kind not in possible]:
        parser.error(f"{unfit[0]} would end the processes that a soak spares")
    if not all((options.binaries / name).exists() for name in ("downpour", "examples/fault_numbers")):
        parser.error("first run: cargo build --release --bins --example fault_numbers")
    return options


def schedule(kinds: list[str], seed: int) -> Iterator[str]:
    """Each round has every kind once."""
    order = random.Random(seed)
    while True:
        yield from order.sample(kinds, len(kinds))


def exercise(cluster: Cluster, options: argparse.Namespace) -> None:
    jobs = (*JOBS, VICTIM) if options.soak else JOBS
    ledger, stalls, first = Ledger(cluster.brokers, options.rate, jobs), Stalls(), cluster.hosts[0]
    soak = Soak(cluster, stalls, options.soak) if options.soak else None
    targets = soak.targets if soak else Targets(jobs, cluster.hosts)
    is_cut_short = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_cut_short.set())
    cluster.settle()

    def submit(job: str) -> None:
        cluster.command(first, "submit", "--name", job, "--workers", 2, "--threads", 1, *cluster.code_of(job))

    with ThreadPoolExecutor() as threads:
        if soak:
            soak.place_jobs(submit)
        else:
            list(threads.map(submit, jobs))
        ledger.catch_up()
        cluster.settle()
        usage, pauses = Usage(cluster, cluster.folder / "usage.csv"), defaultdict(list)
        count = len(options.only) if options.faults is None else options.faults
        kinds = schedule(options.only, options.seed)
        for number, kind in enumerate(soak.pace(kinds, usage) if soak else islice(kinds, count), 1):
            print(f"{time.strftime('%T')} {number:>4} {kind:<32}", end="")
            ledger.take_longest_pause()
            FAULTS[kind](Trial(cluster, ledger, stalls, targets, random.Random(f"{options.seed} {number}")))
            ledger.catch_up()
            cluster.settle()
            pauses[kind].append(ledger.take_longest_pause())
            print(f"output paused for {pauses[kind][-1]:4.1f} s")
            usage.sample()
            if is_cut_short.is_set():
                break
            # Faults drive a job's workers together, and later ones would then never cut a link between hosts.
            if not soak and number < count and list(threads.map(cluster.rebalance, cluster.crowded_jobs())):
                cluster.settle()
        ledger.drain()
        list(threads.map(lambda job: cluster.command(first, "kill", job), jobs))
    wait_for("the workers of killed jobs to end", lambda: not cluster.workers())
    ledger.close()

    print(f"\n{'pause of the output, seconds':<32}{'times':>15}{'median':>15}{'longest':>15}")
    for kind, seconds in sorted(pauses.items()):
        print(f"{kind:<32}{len(seconds):>15}{statistics.median(seconds):>15.1f}{max(seconds):>15.1f}")
    print(f"\n{usage.summary()}\nstalls of the machine: {stalls.count}\n")
    if soak:
        usage.demand_level()
    done = sum(map(len, pauses.values()))
    repeats = ", ".join(f"{job} {account.repeats}" for job, account in ledger.accounts.items())
    print(f"passed: {done} faults, {ledger.sent} records, none lost; repeated: {repeats}")


def main() -> int:
    options, folder = parse_options(), Path(tempfile.mkdtemp(prefix="faults-"))
    print(f"seed {options.seed}, in {folder}")
    cluster = None
    try:
        cluster = Cluster(folder, options.binaries.resolve(), options.store, options.store_timeout, not options.no_tls)
        exercise(cluster, options)
    except (Failure, subprocess.SubprocessError) as failure:
        print(f"\nFAILED: {failure}\nThe logs, the disks and state.json are in {folder}")
        if cluster:
            cluster.save_evidence()
        for log in sorted([*folder.glob("host*/*.log"), *folder.glob("host*/saved/supervisor/logs/*/*.log")]):
            print(f"== {log}", *log.read_text(errors="replace").splitlines()[-8:], sep="\n")
        return 1
    if options.keep:
        cluster.save_evidence()
    else:
        cluster.close()
        shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
