"""A long run that spares some processes of each kind, so that a leak has time to show in them.

The three usual jobs run on the first two hosts. The faults hit the third host, a fourth job, the store and the leader.
"""

import time
from collections.abc import Callable, Iterator

from cluster import Cluster
from faults import FAULTS, Targets
from hosts import kill
from ledger import JOBS
from usage import Usage
from waiting import Stalls, demand, wait_for

VICTIM = "victim"
# These would end the processes that are to be spared.
TOO_WIDE = {"kill-leader", "kill-all-nimbuses", "reboot-all-hosts", "cut-two-hosts-apart", "fill-shared-disk"}
KINDS = [kind for kind in FAULTS if kind not in TOO_WIDE]
RESTS_PER_FAULT = 4
REST_SECONDS = 5


class Soak:
    def __init__(self, cluster: Cluster, stalls: Stalls, minutes: float) -> None:
        self._cluster, self._stalls, self._seconds = cluster, stalls, minutes * 60
        self._host = cluster.hosts[-1]
        self.targets = Targets((VICTIM,), (self._host,))

    def place_jobs(self, submit: Callable[[str], None]) -> None:
        cluster = self._cluster
        kill(cluster.daemon(self._host, "supervisor"))

        def is_missed() -> bool:
            supervisors = (cluster.get(cluster.hosts[0], "/api/cluster") or {}).get("supervisors", [])
            return bool(sum(supervisor["alive"] for supervisor in supervisors) == len(cluster.hosts) - 1)

        wait_for(f"the supervisor of {self._host.name} to be missed", is_missed)
        for job in JOBS:
            submit(job)
        cluster.start_supervisor(self._host)
        cluster.settle()
        submit(VICTIM)

    def pace(self, kinds: Iterator[str], usage: Usage) -> Iterator[str]:
        """Hands out faults until the time is up, and measures the cluster at rest between them."""
        cluster, end = self._cluster, time.monotonic() + self._seconds
        while time.monotonic() < end:
            if not cluster.workers(self._host):
                cluster.command(cluster.hosts[0], "rebalance", VICTIM, "--workers", 2)
                cluster.settle()
            spared, stalls = [worker for worker in cluster.workers() if worker.job != VICTIM], self._stalls.count
            yield next(kinds)
            for _ in range(RESTS_PER_FAULT):
                time.sleep(REST_SECONDS)
                usage.sample()
            ended = {worker.job for worker in spared if not worker.process.is_alive()}
            demand(not ended or self._stalls.count > stalls, f"jobs that no fault hit were restarted: {ended}")
