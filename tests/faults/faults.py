"""The faults. Each starts from a healthy cluster, checks what must hold while it lasts, and undoes itself."""

import contextlib
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from cluster import Cluster, Worker
from hosts import OUTSIDE, Disk, Host, Process, kill, partitioned, paused
from ledger import Ledger
from waiting import Stalls, demand, wait_for


@dataclass(frozen=True)
class Targets:
    """The jobs whose workers a fault may hit, and the hosts that it may."""

    jobs: Sequence[str]
    hosts: Sequence[Host]


@dataclass
class Trial:
    cluster: Cluster
    ledger: Ledger
    stalls: Stalls
    targets: Targets
    random: random.Random

    def host(self) -> Host:
        return self.random.choice(self.cluster.hosts)

    def others(self, host: Host) -> list[Host]:
        return [other for other in self.cluster.hosts if other is not host]

    def worker(self) -> Worker:
        jobs = self.targets.jobs
        workers = wait_for("a worker", lambda: [worker for worker in self.cluster.workers() if worker.job in jobs])
        return self.random.choice([worker for worker in workers if worker.host in self.targets.hosts] or workers)

    def target_near(self, worker: Worker) -> Host:
        """Its host, unless that is to be spared."""
        return worker.host if worker.host in self.targets.hosts else self.targets.hosts[0]

    def busy_host(self) -> Host:
        return self.target_near(self.worker())

    def job(self) -> str:
        return self.random.choice(self.targets.jobs)

    def last(self, seconds_min: float, seconds_max: float) -> None:
        """Lets a fault last. Nothing may depend on what has happened by then."""
        time.sleep(self.random.uniform(seconds_min, seconds_max))

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        """No worker may end, until the cluster is whole again."""
        workers, stalls = self.cluster.workers(), self.stalls.count
        yield
        self.cluster.settle()
        ended = [f"{worker.job} on {worker.host.name}" for worker in workers if not worker.process.is_alive()]
        demand(not ended or self.stalls.count > stalls, f"workers ended needlessly: {', '.join(ended)}")

    def await_move_from(self, host: Host) -> None:
        def has_moved() -> bool:
            jobs = self.cluster.jobs(self.others(host)[0]) or {}
            places = [worker["host"] for job in jobs.values() for worker in job["workers"]]
            return bool(places) and host.address not in places

        wait_for(f"the workers to leave {host.name}", has_moved)
        self.ledger.catch_up()

    def await_leader_other_than(self, former: Host) -> None:
        asked = self.others(former)[0]
        wait_for("a standby to take over", lambda: self.cluster.leader(asked) not in (None, former))

    def leader(self) -> Host:
        return wait_for("a leader", lambda: self.cluster.leader(self.cluster.hosts[0]))


Fault = Callable[[Trial], None]
FAULTS: dict[str, Fault] = {}


def fault(function: Fault) -> Fault:
    FAULTS[function.__name__.replace("_", "-")] = function
    return function


def processes(workers: list[Worker]) -> list[Process]:
    return [worker.process for worker in workers]


@fault
def kill_worker(trial: Trial) -> None:
    kill([trial.worker().process])


@fault
def kill_workers_as_they_recover(trial: Trial) -> None:
    for _ in range(6):
        kill([trial.worker().process])
        trial.last(0, 1)


@fault
def kill_worker_until_it_moves(trial: Trial) -> None:
    job = trial.job()
    # It needs a host on which it has not failed lately.
    trial.cluster.rebalance(job)
    trial.cluster.settle()
    victim = trial.random.choice([worker for worker in trial.cluster.workers() if worker.job == job])

    def has_moved() -> bool:
        kill(processes([worker for worker in trial.cluster.workers(victim.host) if worker.job == job]))
        found = (trial.cluster.jobs(victim.host) or {}).get(job)
        return found is not None and all(worker["host"] != victim.host.address for worker in found["workers"])

    wait_for(f"{job} to leave {victim.host.name}", has_moved)


@fault
def pause_worker(trial: Trial) -> None:
    with paused([trial.worker().process]):
        trial.ledger.catch_up()


@fault
def pause_worker_briefly(trial: Trial) -> None:
    with paused([trial.worker().process]):
        trial.last(1, 6)


@fault
def submit_job_that_cannot_start(trial: Trial) -> None:
    cluster, host = trial.cluster, trial.host()
    with trial.undisturbed():
        cluster.command(host, "submit", "--name", "hopeless", "--no-wait", *cluster.code_of("cql", topic="missing"))

        def says_why() -> bool:
            job = (cluster.jobs(host) or {}).get("hopeless")
            return job is not None and job["state"] == "failing" and '"missing' in str(job["problem"])

        wait_for("the job to name the missing topic", says_why)
        cluster.command(host, "kill", "hopeless")


@fault
def kill_supervisor(trial: Trial) -> None:
    host = trial.busy_host()
    with trial.undisturbed():
        kill(trial.cluster.daemon(host, "supervisor"))
        trial.cluster.start_supervisor(host)
        trial.ledger.catch_up()
    # Only a supervisor that has adopted it can bring this one back.
    kill(processes(trial.cluster.workers(host)[:1]))


@fault
def lose_supervisor_for_long(trial: Trial) -> None:
    host = trial.busy_host()
    kill(trial.cluster.daemon(host, "supervisor"))
    trial.last(8, 12)
    trial.ledger.catch_up()
    trial.cluster.start_supervisor(host)


@fault
def kill_leader(trial: Trial) -> None:
    leader = trial.leader()
    with trial.undisturbed():
        kill(trial.cluster.daemon(leader, "nimbus"))
        trial.await_leader_other_than(leader)
        trial.cluster.start_nimbus(leader)


@fault
def pause_leader(trial: Trial) -> None:
    leader = trial.leader()
    with trial.undisturbed(), paused(trial.cluster.daemon(leader, "nimbus")):
        trial.await_leader_other_than(leader)


@fault
def kill_all_nimbuses(trial: Trial) -> None:
    cluster = trial.cluster
    kill([process for host in cluster.hosts for process in cluster.daemon(host, "nimbus")])
    kill([trial.worker().process])
    trial.ledger.catch_up()
    for host in cluster.hosts:
        cluster.start_nimbus(host)


@fault
def kill_store_minority(trial: Trial) -> None:
    host = trial.host()
    with trial.undisturbed():
        kill(trial.cluster.store_member(host))
        for verb in ("deactivate", "activate"):
            trial.cluster.command(host, verb, "topology")
        trial.ledger.catch_up()
        trial.cluster.start_store(host)


@fault
def pause_store_minority(trial: Trial) -> None:
    with trial.undisturbed(), paused(trial.cluster.store_member(trial.host())):
        trial.last(5, 10)
        trial.ledger.catch_up()


@fault
def kill_store_majority(trial: Trial) -> None:
    cluster, lost = trial.cluster, trial.others(trial.host())
    with trial.undisturbed():
        kill([process for host in lost for process in cluster.store_member(host)])
        ended = cluster.attempt(trial.host(), "rebalance", "cql", "--workers", 1)
        is_clear = "the store" in ended.stderr and "unavailable" in ended.stderr
        demand(ended.returncode == 1 and is_clear, f"a change was not refused clearly:\n{ended.stderr}")
        trial.ledger.catch_up()
        for host in lost:
            cluster.start_store(host)


@fault
def kill_worker_without_store(trial: Trial) -> None:
    cluster = trial.cluster
    kill([process for host in cluster.hosts for process in cluster.store_member(host)])
    victim = trial.worker()
    host = trial.target_near(victim)
    kill([*cluster.daemon(host, "supervisor"), victim.process])
    cluster.start_supervisor(host)
    trial.ledger.catch_up()
    for host in cluster.hosts:
        cluster.start_store(host)


@fault
def lose_host(trial: Trial) -> None:
    host = trial.busy_host()
    with host.unplugged():
        host.power_off()
        trial.await_move_from(host)
    trial.cluster.boot(host)


@fault
def reboot_all_hosts(trial: Trial) -> None:
    for host in trial.cluster.hosts:
        host.power_off()
    for host in trial.random.sample(trial.cluster.hosts, len(trial.cluster.hosts)):
        trial.cluster.boot(host)


@fault
def pause_host(trial: Trial) -> None:
    """Its workers wake up in the middle of whatever they did, after others have taken their place."""
    host = trial.busy_host()
    with paused(host.processes()):
        trial.await_move_from(host)


@fault
def unplug_host(trial: Trial) -> None:
    host = trial.busy_host()
    with host.unplugged():
        trial.await_move_from(host)


@fault
def cut_host_from_peers(trial: Trial) -> None:
    """It still reaches Kafka and the checkpoints, so only fencing keeps it from repeating output."""
    host = trial.busy_host()
    with partitioned(host, trial.others(host)):
        trial.await_move_from(host)


@fault
def cut_two_hosts_apart(trial: Trial) -> None:
    one, other = trial.random.sample(trial.cluster.hosts, 2)
    with partitioned(one, [other]):
        trial.last(2, 10)


@fault
def cut_host_from_kafka(trial: Trial) -> None:
    with trial.busy_host().unable_to_reach(OUTSIDE):
        trial.last(2, 8)


@contextlib.contextmanager
def full(trial: Trial, disk: Disk) -> Iterator[None]:
    disk.top_up()
    yield
    # The cluster frees a little now and then.
    for _ in range(10):
        trial.last(0.2, 0.6)
        disk.top_up()
    disk.clear()


@fault
def fill_shared_disk(trial: Trial) -> None:
    def says_why() -> bool:
        trial.cluster.storage.top_up()
        return "No space left" in str(trial.cluster.jobs(trial.cluster.hosts[0]))

    with full(trial, trial.cluster.storage):
        wait_for("a job to say that the disk is full", says_why)


@fault
def fill_host_disk(trial: Trial) -> None:
    victim = trial.worker()
    with full(trial, trial.target_near(victim).disk):
        kill([victim.process])


@fault
def rebalance(trial: Trial) -> None:
    size = ["--workers", trial.random.choice([1, 2, 2, 3]), "--threads", trial.random.choice([1, 1, 2])]
    trial.cluster.command(trial.host(), "rebalance", trial.job(), *size)


@fault
def upgrade(trial: Trial) -> None:
    job = trial.job()
    trial.cluster.command(trial.host(), "upgrade", "--name", job, *trial.cluster.code_of(job))
