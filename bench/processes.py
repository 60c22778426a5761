"""Starts processes that keep running, waits for them and reads what they cost."""

import os
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bench import Failed
from engines import Command

PATIENCE_S = 120
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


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


def announced(log: Path, words: str) -> str:
    """Waits until a process has written the address that follows these words."""

    def look() -> str | None:
        text = log.read_text()
        if "error:" in text:
            raise Failed(text)
        found = re.search(rf"{words}([\d.]+:\d+)\D", text)
        return found[1] if found else None

    return str(wait_for(f"an address in {log}", look, 0.002))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def fetch(request: str | urllib.request.Request) -> bytes:
    with WITHOUT_PROXY.open(request, timeout=PATIENCE_S) as response:
        return bytes(response.read())


def stat_fields(pid: int | str) -> list[str]:
    """Those of proc_pid_stat(5) from the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()


def cpu_s(pid: int) -> float:
    """Includes the children that the process has waited for."""
    return sum(map(int, stat_fields(pid)[11:15])) / os.sysconf("SC_CLK_TCK")


def has_children(pid: int) -> bool:
    for other in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has just ended
            if int(stat_fields(other)[1]) == pid:
                return True
    return False


def peak_mib(pid: int) -> float:
    _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    if not found:
        raise Failed("the engine ended early")
    return int(rest.split()[0]) / 1024
