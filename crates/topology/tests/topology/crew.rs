//! One topology on several workers, in this process and linked over loopback.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::{Durability, Outcome, Peers};
use downpour_engine::{Job, JobHandle, Options};

use crate::support::*;

pub struct Crew {
    jobs: Vec<Job>,
    pub handles: Vec<TopologyHandle>,
}

/// Makes each worker's options, with checkpoints in one folder.
pub fn durable(folder: &Path, interval: Duration, thread_count: usize) -> impl Fn() -> Options + use<> {
    let storage = Arc::new(ObjectStorage::shared_folder(folder).unwrap());
    move || {
        let durability = Durability::Checkpoints { storage: storage.clone(), interval, fresh: false };
        Options { durability, ..threads(thread_count) }
    }
}

/// The topology `test`, for which a stop has all the time that it needs to drain.
pub fn patient(builder: TopologyBuilder, config: Config) -> Topology {
    builder.build("test", config.with("topology.drain.timeout.secs", PATIENCE.as_secs())).unwrap()
}

impl Crew {
    /// Each worker has one thread and builds its own topology, as a process would.
    pub fn of(workers: usize, topology: impl FnMut() -> Topology) -> Self {
        Self::with(workers, || threads(1), topology)
    }

    pub fn with(workers: usize, options: impl Fn() -> Options, mut topology: impl FnMut() -> Topology) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut mesh: Vec<Vec<Option<TcpStream>>> = Vec::new();
        for _ in 0..workers {
            let mut links = Vec::new();
            for earlier in &mut mesh {
                links.push(Some(TcpStream::connect(listener.local_addr().unwrap()).unwrap()));
                earlier.push(Some(listener.accept().unwrap().0));
            }
            links.push(None);
            mesh.push(links);
        }
        let start = |links| {
            let topology = topology();
            let (handle, peers) = (topology.handle(), Some(Peers::plain(links).unwrap()));
            (Job::start(topology.into_graph().unwrap(), Options { peers, ..options() }).unwrap(), handle)
        };
        let (jobs, handles) = mesh.into_iter().map(start).unzip();
        Self { jobs, handles }
    }

    pub fn worker(&self, index: usize) -> JobHandle {
        self.jobs[index].handle()
    }

    /// A component's counters and errors in all workers.
    pub fn stats(&self, component: &str) -> Stats {
        let mut all = Stats::default();
        for stats in self.handles.iter().map(|handle| handle.stats(component).unwrap()) {
            all.emitted += stats.emitted;
            all.executed += stats.executed;
            all.acked += stats.acked;
            all.failed += stats.failed;
            all.errors.extend(stats.errors);
        }
        all
    }

    /// Waits for every worker. If they end well, they must agree on how.
    pub fn wait(&mut self) -> downpour_engine::Result<Outcome> {
        let waiting: Vec<_> = self.jobs.drain(..).map(|job| std::thread::spawn(|| job.wait())).collect();
        wait_until("every worker has ended", || waiting.iter().all(std::thread::JoinHandle::is_finished));
        let mut ends = waiting.into_iter().map(|thread| thread.join().unwrap());
        let first = ends.next().unwrap();
        ends.for_each(|end| assert_eq!(end.as_ref().ok(), first.as_ref().ok(), "{end:?}"));
        first
    }

    /// Stops the job by way of its last worker.
    pub fn stop(&mut self) -> Outcome {
        self.worker(self.jobs.len() - 1).stop();
        self.wait().unwrap()
    }
}
