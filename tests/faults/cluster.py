"""A cluster of three hosts, each with a member of the store, a nimbus and a supervisor, used as an operator would."""

import contextlib
import http.client
import json
import os
import secrets
import shlex
import shutil
import ssl
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hosts import OUTSIDE, Disk, Host, Process, make_bridge
from waiting import PATIENCE_SECONDS, demand, wait_for

HERE = Path(__file__).resolve().parent
SERVERS = HERE.parents[1] / "scripts" / "servers"
PORT = 8080
# Two hosts have room for every worker.
SLOTS = 5
SCHEMES = {"etcd": "etcd", "zookeeper": "zk"}

Json = dict[str, Any]


@dataclass(frozen=True)
class Worker:
    job: str
    host: Host
    process: Process


class Cluster:
    def __init__(self, folder: Path, binaries: Path, store: str, store_timeout: int | None, has_tls: bool) -> None:
        make_bridge()
        self.folder, self._store, self._has_tls = folder, store, has_tls
        self._binary = binaries / "downpour"
        self._token = secrets.token_hex(32)
        (folder / "token").write_text(self._token)
        self.hosts = [Host(number, folder) for number in (1, 2, 3)]
        self.storage = Disk(folder / "storage", 128)
        # What is submitted is a wrapper: an unoptimised build would take minutes to pack the program itself.
        program = shlex.quote(str(binaries / "examples" / "fault_numbers"))
        (folder / "program").write_text(f'#!/bin/sh\nexec {program} "$@"\n')
        (folder / "program").chmod(0o755)

        (folder / "kafka").mkdir()
        (folder / "kafka" / "host").write_text(OUTSIDE)
        broker = [str(SERVERS), "run", "kafka", str(folder / "kafka")]
        self._kafka = subprocess.Popen(
            broker, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        self._prepare_store()
        self._tls = ssl.create_default_context(cafile=folder / "ca.pem")
        for host in self.hosts:
            self.start_store(host)
        members = [self._await_store(host)[has_tls] for host in self.hosts]
        self._store_url = f"{SCHEMES[store]}://{','.join(members)}/faults"
        if store_timeout:
            self._store_url += f"?timeout={store_timeout}"
        for host in self.hosts:
            self.start_nimbus(host)
            self.start_supervisor(host)
        assert self._kafka.stdout
        addresses = self._kafka.stdout.readline().split()
        demand(addresses, "Kafka did not start")
        self.brokers = addresses[0]

    def _prepare_store(self) -> None:
        def certify(name: str, *options: str) -> None:
            new = "openssl req -x509 -nodes -days 30 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1".split()
            files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
            subprocess.run([*new, *files, *options], cwd=self.folder, check=True, capture_output=True)

        certify("ca")
        for host in self.hosts:
            limits = ["-addext", f"subjectAltName=IP:{host.address}", "-addext", "basicConstraints=critical,CA:FALSE"]
            certify(host.name, "-CA", "ca.pem", "-CAkey", "ca.key", *limits)
            store = host.folder / "store"
            store.mkdir()
            (store / "host").write_text(host.address)
            (store / "members").write_text("".join(f"{member.folder / 'store'}\n" for member in self.hosts))
            shutil.copy(self.folder / "ca.pem", store)
            for kind in ("pem", "key"):
                shutil.copy(self.folder / f"{host.name}.{kind}", store / f"server.{kind}")

    def start_store(self, host: Host) -> None:
        (host.folder / "store.log").unlink(missing_ok=True)
        host.start("store", [SERVERS, "run", self._store, host.folder / "store"])

    def _await_store(self, host: Host) -> list[str]:
        line = wait_for(f"the store on {host.name}", (host.folder / "store.log").read_text)
        demand(line.startswith(host.address), line)
        return line.split()

    def _start_daemon(self, host: Host, role: str, *options: object) -> None:
        shared = ["--store", self._store_url, "--storage", self.storage.path, "--data", host.disk.path / role]
        if self._has_tls:
            identity = self.folder / host.name
            shared += ["--tls-certificate", f"{identity}.pem", "--tls-key", f"{identity}.key"]
            shared += ["--tls-authority", self.folder / "ca.pem"]
        host.start(role, [self._binary, role, *shared, *options])

    def start_nimbus(self, host: Host) -> None:
        self._start_daemon(host, "nimbus", "--listen", f"{host.address}:{PORT}", "--token-file", self.folder / "token")

    def start_supervisor(self, host: Host) -> None:
        self._start_daemon(host, "supervisor", "--host", host.address, "--slots", SLOTS)

    def boot(self, host: Host) -> None:
        self.start_store(host)
        self.start_nimbus(host)
        self.start_supervisor(host)

    def daemon(self, host: Host, role: str) -> list[Process]:
        return [process for process in host.processes() if process.arguments[:2] == (str(self._binary), role)]

    def store_member(self, host: Host) -> list[Process]:
        """With the script that runs it."""
        return [process for process in host.processes() if process.folder == str(host.folder / "store")]

    def workers(self, host: Host | None = None) -> list[Worker]:
        """Those that really run, whatever the cluster believes."""
        found = []
        for place in [host] if host else self.hosts:
            for process in place.processes():
                with contextlib.suppress(ValueError, OSError):
                    slot = process.arguments[process.arguments.index("--worker") + 1]
                    orders = json.loads(Path(process.folder, slot, "orders.json").read_text())
                    found.append(Worker(orders["job"], place, process))
        return sorted(found, key=lambda worker: (worker.job, worker.host.name))

    def get(self, host: Host, path: str) -> Any:
        """None if that host's nimbus cannot say."""
        connection = (
            http.client.HTTPSConnection(host.address, PORT, timeout=20, context=self._tls)
            if self._has_tls
            else http.client.HTTPConnection(host.address, PORT, timeout=20)
        )
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", path, headers={"Authorization": f"Bearer {self._token}"})
            response = connection.getresponse()
            if response.status == 200:
                return json.load(response)
        return None

    def jobs(self, host: Host) -> dict[str, Json] | None:
        jobs = self.get(host, "/api/jobs")
        return None if jobs is None else {job["name"]: job for job in jobs}

    def leader(self, asked: Host) -> Host | None:
        nimbuses = (self.get(asked, "/api/cluster") or {}).get("nimbuses", [])
        urls = [nimbus["url"] for nimbus in nimbuses if nimbus["leader"]]
        return next((host for host in self.hosts for url in urls if f"//{host.address}:" in url), None)

    def attempt(self, host: Host, *words: object) -> subprocess.CompletedProcess[str]:
        """Runs a command against that host's nimbus."""
        environment = os.environ | {
            "DOWNPOUR_SERVER": f"{'https' if self._has_tls else 'http'}://{host.address}:{PORT}",
            "DOWNPOUR_TOKEN": self._token,
            "DOWNPOUR_TLS_AUTHORITY": str(self.folder / "ca.pem"),
        }
        line = [str(word) for word in (self._binary, *words)]
        return subprocess.run(line, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    def command(self, host: Host, *words: object) -> None:
        ended = self.attempt(host, *words)
        demand(ended.returncode == 0, f"`{shlex.join(ended.args)}` failed:\n{ended.stderr}")

    def code_of(self, job: str, topic: str = "numbers") -> list[object]:
        """The last words of `submit` and `upgrade`."""
        if job in ("stream", "topology"):
            return [self.folder / "program", "--", "--api", job, "--brokers", self.brokers]
        settings = (f"brokers={self.brokers}", f"topic={topic}", f"output={job}")
        return [HERE / "numbers.cql", *(word for setting in settings for word in ("--set", setting))]

    def _is_whole(self, host: Host) -> bool:
        state = self.get(host, "/api/cluster") or {}
        daemons = state.get("nimbuses", []) + state.get("supervisors", [])
        return sum(daemon["alive"] for daemon in daemons) == 2 * len(self.hosts) and any(
            daemon.get("leader") for daemon in daemons
        )

    def _runs_as_it_says(self) -> bool:
        jobs = self.jobs(self.hosts[0])
        if jobs is None or any(job["state"] != "running" for job in jobs.values()):
            return False
        claimed = {(name, worker["pid"]) for name, job in jobs.items() for worker in job["workers"]}
        is_full = all(len(job["workers"]) == job["workers_wanted"] for job in jobs.values())
        return is_full and claimed == {(worker.job, worker.process.pid) for worker in self.workers()}

    def settle(self) -> None:
        """Waits until every daemon is back, and the workers that run are exactly those that the cluster lists."""
        for host in self.hosts:
            self._await_store(host)
            for role in ("nimbus", "supervisor"):
                demand(self.daemon(host, role), f"the {role} of {host.name} has ended by itself")
        wait_for("each nimbus to see all daemons", lambda: all(self._is_whole(host) for host in self.hosts))
        wait_for("all jobs to run, with no stray worker", self._runs_as_it_says)

    def crowded_jobs(self) -> list[str]:
        """Those with several workers, all on one host."""
        places = defaultdict(list)
        for worker in self.workers():
            places[worker.job].append(worker.host.name)
        return [job for job, hosts in places.items() if len(hosts) > 1 and len(set(hosts)) == 1]

    def rebalance(self, job: str) -> None:
        """Spreads a job's workers anew, also to hosts that it has left for failing there."""
        count = sum(worker.job == job for worker in self.workers())
        self.command(self.hosts[0], "rebalance", job, "--workers", count)

    def save_evidence(self) -> None:
        """The disks vanish with the suite."""
        for host in self.hosts:
            with contextlib.suppress(OSError):
                shutil.copytree(host.disk.path, host.folder / "saved", ignore=shutil.ignore_patterns("ballast"))
        with contextlib.suppress(OSError):
            shutil.copytree(self.storage.path, self.folder / "saved", ignore=shutil.ignore_patterns("ballast"))
        answers = {host.name: [self.get(host, f"/api/{path}") for path in ("cluster", "jobs")] for host in self.hosts}
        processes = {host.name: [[each.pid, *each.arguments] for each in host.processes()] for host in self.hosts}
        (self.folder / "state.json").write_text(json.dumps({"answers": answers, "processes": processes}, indent=1))

    def close(self) -> None:
        """Frees the folder."""
        for host in self.hosts:
            host.power_off()
            host.disk.remove()
        self.storage.remove()
        self._kafka.communicate()
