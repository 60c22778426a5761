"""What the processes and disks hold between faults, so that a long run also shows leaks."""

import contextlib
import csv
import os
import statistics
import time
from collections import defaultdict
from pathlib import Path

from cluster import Cluster
from hosts import Process
from waiting import demand

MEBIBYTE = 1 << 20
# How far the median of a soak's last quarter may lie above that of its second. The first quarter is for warming up.
GROWTH_MAX = {"memory MiB": 2, "threads": 1, "open files": 2, "disk MiB": 1}


def measure(process: Process) -> dict[str, float]:
    status = dict(line.split(":", 1) for line in process.read("status").splitlines())
    return {
        # Without the binary's own pages, which all processes share.
        "memory MiB": int(status["RssAnon"].split()[0]) / 1024,
        "threads": int(status["Threads"]),
        "open files": len(os.listdir(f"/proc/{process.pid}/fd")),
    }


def bytes_under(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with contextlib.suppress(OSError):
            total += file.stat().st_blocks * 512
    return total


class Usage:
    def __init__(self, cluster: Cluster, file: Path) -> None:
        self._cluster, self._file = cluster, file
        self._began = time.monotonic()
        self._first_seen: dict[int, float] = {}
        self._ages: defaultdict[str, float] = defaultdict(float)
        # For each kind of thing and measure, the highest value at each sample.
        self._series: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        # The same for each single process and disk.
        self._lives: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
        self._samples = 0
        file.write_text("seconds,kind,which,measure,value\n")

    def sample(self) -> None:
        cluster, now = self._cluster, time.monotonic() - self._began
        running = [(f"{worker.job} worker", worker.process) for worker in cluster.workers()]
        for role in ("nimbus", "supervisor"):
            running += [(role, process) for host in cluster.hosts for process in cluster.daemon(host, role)]
        rows = [("shared storage", "", "disk MiB", cluster.storage.used_bytes() / MEBIBYTE)]
        for host in cluster.hosts:
            rows.append(("data folders", host.name, "disk MiB", host.disk.used_bytes() / MEBIBYTE))
            rows.append(("store", host.name, "disk MiB", bytes_under(host.folder / "store" / "data") / MEBIBYTE))
        for kind, process in running:
            with contextlib.suppress(OSError, KeyError):
                rows += [(kind, str(process.pid), name, value) for name, value in measure(process).items()]
                self._ages[kind] = max(self._ages[kind], now - self._first_seen.setdefault(process.pid, now))
        with open(self._file, "a", newline="") as file:
            csv.writer(file).writerows([round(now), *row[:3], round(row[3], 2)] for row in rows)
        for key in {(kind, name) for kind, _, name, _ in rows}:
            self._series[key].append(max(value for kind, _, name, value in rows if (kind, name) == key))
        for kind, which, name, value in rows:
            self._lives[kind, which, name].append(value)
        self._samples += 1

    def demand_level(self) -> None:
        """Prints and judges each process that has lived all along, and each disk but the store's own."""
        quarter, grown, roles = max(1, self._samples // 4), [], set()
        print(f"\n{'median of what lived all along':<40}{'second quarter':>15}{'last quarter':>15}")
        for (kind, which, name), values in sorted(self._lives.items()):
            if len(values) == self._samples and kind != "store":
                early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
                print(f"{f'{kind} {which}, {name}':<40}{early:>15.1f}{late:>15.1f}")
                roles.add(kind.split()[-1])
                if late - early > GROWTH_MAX[name]:
                    grown.append(f"{kind} {which} from {early:.1f} to {late:.1f} {name}")
        demand(not grown, f"these grew: {'; '.join(grown)}")
        for role in ("nimbus", "supervisor", "worker"):
            demand(role in roles, f"no {role} lived all along, so a leak could not show")

    def summary(self) -> str:
        lines = [f"{'highest of any':<32}{'first quarter':>15}{'last quarter':>15}{'whole run':>15}"]
        for (kind, name), values in sorted(self._series.items()):
            quarter = max(1, len(values) // 4)
            figures = (max(values[:quarter]), max(values[-quarter:]), max(values))
            lines.append(f"{f'{kind}, {name}':<32}" + "".join(f"{figure:>15.1f}" for figure in figures))
        ages = ", ".join(f"{kind} {age:.0f} s" for kind, age in sorted(self._ages.items()))
        return "\n".join([*lines, f"longest lives: {ages}"])
