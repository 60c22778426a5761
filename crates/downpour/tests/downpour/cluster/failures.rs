//! Two nimbuses and two supervisors on a real etcd, whose parts fail one after another while a job's output stays exact.

use std::fs;

use downpour_cluster::{JobInfo, JobState};
use serde_json::json;

use super::support::{Cluster, signal_worker};
use super::tally::{Tally, script};
use crate::server::{Restart, Server};

const NIMBUSES: [&str; 2] = ["nimbus1", "nimbus2"];
const HOSTS: [&str; 2] = ["host1", "host2"];

struct Trial {
    cluster: Cluster,
    tally: Tally,
    etcd: Server,
}

#[test]
fn output_stays_exact_whatever_fails() {
    let etcd = Server::new("etcd");
    let mut cluster = Cluster::on(&format!("etcd://{}/failures?timeout=60", etcd.addresses[0]));
    NIMBUSES.iter().for_each(|name| cluster.add(name, "nimbus", "--host-timeout 3s"));
    HOSTS.iter().for_each(|name| cluster.add(name, "supervisor", "--slots 1"));
    let mut trial = Trial { tally: Tally::new(&cluster), cluster, etcd };
    trial.cluster.wait("the store", || (trial.cluster.overview().supervisors.len() == 2).then_some(()));
    trial.cluster.submit("tally", &script("sums", ""), json!({"workers": 2}));
    trial.settle();

    trial.workers_restart_without_any_nimbus_or_store();
    trial.a_standby_moves_the_workers_of_a_frozen_host_which_is_then_fenced();
    trial.a_worker_that_keeps_failing_leaves_its_host();
}

impl Trial {
    fn settle(&self) -> JobInfo {
        self.tally.flows(&self.cluster);
        self.cluster.running("tally")
    }

    fn kill_a_worker_of(&self, host: &str) {
        self.tally.feed(&self.cluster);
        signal_worker(self.cluster.wait("a worker", || self.cluster.workers(host).pop()), libc::SIGKILL);
    }

    fn workers_restart_without_any_nimbus_or_store(&mut self) {
        self.etcd.stop();
        NIMBUSES.iter().for_each(|name| self.cluster.crash(name));
        self.cluster.add("hasty", "nimbus", &format!("--store etcd://{}/failures?timeout=1", self.etcd.addresses[0]));
        let refusal = self.cluster.post("/api/jobs/tally/deactivate", &json!({}));
        assert!(refusal.0 == 503 && refusal.1.to_string().contains("store"), "{refusal:?}");
        self.cluster.crash("hasty");
        self.kill_a_worker_of(HOSTS[0]);
        self.tally.flows(&self.cluster);

        // All that the new supervisor knows is in its data folder.
        self.cluster.crash(HOSTS[1]);
        self.cluster.start(HOSTS[1]);
        self.kill_a_worker_of(HOSTS[1]);
        self.tally.flows(&self.cluster);

        self.etcd.start();
        NIMBUSES.iter().for_each(|name| self.cluster.start(name));
        self.settle();
    }

    fn a_standby_moves_the_workers_of_a_frozen_host_which_is_then_fenced(&mut self) {
        let leader = |cluster: &Cluster| cluster.overview().nimbuses.into_iter().find(|nimbus| nimbus.leader);
        let old_leader = self.cluster.wait("a leader", || leader(&self.cluster)).id;
        let before = self.cluster.running("tally");
        let frozen = self.cluster.name_of(&before.workers[0].supervisor);
        self.tally.feed(&self.cluster);
        self.cluster.crash(&self.cluster.name_of(&old_leader));
        self.cluster.crash(&frozen);
        self.cluster.signal_workers(&frozen, libc::SIGSTOP);

        self.tally.flows(&self.cluster);
        let moved = self.cluster.until("tally", "to move", |job| job.workers.len() == 1 && job.problem.is_some());
        assert!(moved.term > before.term && moved.workers[0].supervisor != before.workers[0].supervisor, "{moved:?}");
        self.cluster.wait("a new leader", || leader(&self.cluster).filter(|leader| leader.id != old_leader));

        self.tally.feed(&self.cluster);
        self.cluster.signal_workers(&frozen, libc::SIGCONT);
        self.cluster.wait("the old worker to give up", || self.cluster.workers(&frozen).is_empty().then_some(()));
        self.tally.flows(&self.cluster);
        self.cluster.start(&frozen);
        assert_eq!(self.settle().workers.len(), 2, "the job grows back");
    }

    fn a_worker_that_keeps_failing_leaves_its_host(&mut self) {
        let sick = self.cluster.name_of(&self.cluster.running("tally").workers[1].supervisor);
        // No worker can start where its log cannot be opened.
        let logs = self.cluster.sandbox.path(&format!("{sick}/logs"));
        fs::rename(&logs, logs.with_extension("old")).unwrap();
        fs::write(&logs, "").unwrap();
        self.kill_a_worker_of(&sick);
        self.tally.flows(&self.cluster);
        let has_left =
            |job: &JobInfo| job.events.iter().any(|event| event.text.contains("keeps failing: cannot start"));
        let job = self.cluster.until("tally", "to leave", |job| job.state == JobState::Running && has_left(job));
        assert!(job.workers.iter().all(|worker| self.cluster.name_of(&worker.supervisor) != sick));
    }
}
