"""Starts processes that keep running, waits for them and reads what they cost."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench import Failed
from engines import Command

PATIENCE_S = 120


def keep_to_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


def hurry(pid: int) -> bool:
    """Gives a client real-time priority, if allowed. It stands in for another machine, so must not wait for a core."""
    try:
        os.sched_setscheduler(pid, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError:
        return False
    return True


@contextmanager
def started(command: Command, work: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command in `work`, with its messages in the file `log` there, and ends it with SIGKILL."""
    with (work / "log").open("w") as log, subprocess.Popen(command, cwd=work, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(what: str, look: Callable[[], Any], every_s: float = 0.1, patience_s: float = PATIENCE_S) -> Any:
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        if time.monotonic() > deadline:
            raise Failed(f"gave up waiting for {what}")
        time.sleep(every_s)
    return found


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    if not found:
        raise Failed("the engine ended early")
    return int(rest.split()[0]) / 1024
