"""Hosts on one machine: each is a network namespace on a bridge, with a small disk of its own."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from waiting import demand, wait_for

# Where Kafka and the suite itself are.
OUTSIDE = "10.77.0.1"
# No interface has it, so what is sent there vanishes without an error, as in a real partition.
NOWHERE = "02:00:00:00:00:00"


def run(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True)


def make_bridge() -> None:
    is_isolated = os.getppid() == 1 and "FAULTS_ARE_ISOLATED" in os.environ
    demand(is_isolated, "start this through tests/faults/run, which gives it namespaces of its own")
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "lan", "address", "02:00:00:00:00:01", "up", "type", "bridge")
    run("ip", "address", "add", f"{OUTSIDE}/24", "dev", "lan")


class Disk:
    def __init__(self, path: Path, mebibytes: int) -> None:
        path.mkdir(parents=True)
        run("mount", "-t", "tmpfs", "-o", f"size={mebibytes}m,mode=700", "disk", path)
        self.path = path

    def used_bytes(self) -> int:
        return shutil.disk_usage(self.path).used

    def top_up(self) -> None:
        """Takes all space that is free."""
        try:
            with open(self.path / "ballast", "ab", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def clear(self) -> None:
        (self.path / "ballast").unlink()

    def remove(self) -> None:
        run("umount", "--lazy", self.path)


@dataclass(frozen=True)
class Process:
    pid: int
    arguments: tuple[str, ...]
    folder: str

    def is_alive(self) -> bool:
        try:
            # A killed process frees its ports and locks only when its last thread has gone.
            return len(os.listdir(f"/proc/{self.pid}/task")) > 1 or ") Z " not in self.read("stat")
        except OSError:
            return False

    def read(self, name: str) -> str:
        return Path(f"/proc/{self.pid}/{name}").read_text()


def send(processes: Iterable[Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


def kill(processes: Sequence[Process]) -> None:
    send(processes, signal.SIGKILL)
    wait_for("killed processes to go", lambda: not any(process.is_alive() for process in processes))


@contextlib.contextmanager
def paused(processes: Sequence[Process]) -> Iterator[None]:
    send(processes, signal.SIGSTOP)
    yield
    send(processes, signal.SIGCONT)


class Host:
    def __init__(self, number: int, folder: Path) -> None:
        self.name = f"host{number}"
        self.address = f"10.77.0.{10 + number}"
        self.folder = folder / self.name
        self.disk = Disk(self.folder / "disk", 128)
        self._children: list[subprocess.Popen[bytes]] = []
        holder = ["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"]
        self._holder = subprocess.Popen(holder, stdout=subprocess.PIPE)
        assert self._holder.stdout and self._holder.stdout.readline()
        self._namespace = os.readlink(f"/proc/{self._holder.pid}/ns/net")
        self._enter = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]
        run("ip", "link", "add", self.name, "type", "veth", "peer", "name", "eth0", "netns", self._holder.pid)
        run("ip", "link", "set", self.name, "master", "lan", "up")
        self.ip("address", "add", f"{self.address}/24", "dev", "eth0")
        self.ip("link", "set", "eth0", "up")
        self.ip("link", "set", "lo", "up")

    def ip(self, *words: str) -> None:
        run(*self._enter, "ip", *words)

    def start(self, log: str, command: Sequence[object]) -> None:
        """In a session of its own: Linux shares a busy processor out by session, and each worker has one."""
        with open(self.folder / f"{log}.log", "ab") as file:
            words = [*self._enter, *map(str, command)]
            child = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=file, stderr=file, cwd=self.folder, start_new_session=True
            )
        self._children = [child, *(former for former in self._children if former.poll() is None)]
        wait_for(f"{log} to start", lambda: child.poll() is not None or self._describe(child.pid))

    def processes(self) -> list[Process]:
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [process for pid in pids if pid != self._holder.pid and (process := self._describe(pid))]

    def _describe(self, pid: int) -> Process | None:
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/ns/net") == self._namespace:
                arguments = tuple(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1])
                if arguments and arguments[0] != "nsenter":
                    return Process(pid, arguments, os.readlink(f"/proc/{pid}/cwd"))
        return None

    def power_off(self) -> None:
        # A supervisor may start a worker between one look and the kill.
        while running := self.processes():
            kill(running)

    @contextlib.contextmanager
    def unplugged(self) -> Iterator[None]:
        """Its peers get no error, not even for the connections of processes that die meanwhile."""
        run("ip", "link", "set", self.name, "nomaster")
        yield
        run("ip", "link", "set", self.name, "master", "lan")

    @contextlib.contextmanager
    def unable_to_reach(self, address: str) -> Iterator[None]:
        self.ip("neighbour", "replace", address, "lladdr", NOWHERE, "dev", "eth0", "nud", "permanent")
        yield
        self.ip("neighbour", "delete", address, "dev", "eth0")


@contextlib.contextmanager
def partitioned(host: Host, others: Iterable[Host]) -> Iterator[None]:
    with contextlib.ExitStack() as cuts:
        for other in others:
            cuts.enter_context(host.unable_to_reach(other.address))
            cuts.enter_context(other.unable_to_reach(host.address))
        yield
