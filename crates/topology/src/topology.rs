//! A topology that is ready to run, and the handle to it while it does.

use std::sync::Arc;
use std::time::Duration;

use downpour_engine::{Graph, Result};

use crate::builder::Extension;
use crate::runtime::{self, Shared};
use crate::{Component, Config};

/// A checked topology. Run it as a job, by way of [`Topology::into_graph`], or test it in [`Local`](crate::Local) mode.
#[doc(alias = "StormTopology")]
pub struct Topology {
    pub(crate) shared: Arc<Shared>,
    extensions: Vec<Extension>,
}

impl Topology {
    pub(crate) fn new(shared: Shared, extensions: Vec<Extension>) -> Self {
        Self { shared: Arc::new(shared), extensions }
    }

    /// Its name, which is also the job's.
    pub fn name(&self) -> &str {
        &self.shared.plan.name
    }

    /// Its settings, over the defaults.
    pub fn config(&self) -> &Config {
        &self.shared.plan.config
    }

    /// Its spouts and bolts, in the order of their ids.
    pub fn components(&self) -> &[Component] {
        &self.shared.plan.components
    }

    /// A handle to keep while it runs.
    pub fn handle(&self) -> TopologyHandle {
        TopologyHandle(Arc::clone(&self.shared))
    }

    /// The graph to give to [`Job::start`](downpour_engine::Job::start).
    #[doc(alias = "submitTopology")]
    pub fn into_graph(self) -> Result<Graph> {
        let mut graph = runtime::job::graph(Arc::clone(&self.shared));
        self.extensions.into_iter().try_for_each(|extend| extend(&mut graph, &self.shared))?;
        Ok(graph)
    }
}

/// Pauses and watches the tasks that a topology has in this worker, from any thread.
#[derive(Clone)]
pub struct TopologyHandle(pub(crate) Arc<Shared>);

/// What a component's tasks have done since the process started. Nothing is sampled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Emits.
    pub emitted: u64,
    /// Tuples delivered, counted once for each receiver.
    pub transferred: u64,
    /// Tuples given to a bolt.
    pub executed: u64,
    /// A bolt's acks, or the acks that a spout has heard.
    pub acked: u64,
    /// A bolt's fails, or the fails and timeouts that a spout has heard.
    pub failed: u64,
    /// Time spent in the tasks.
    pub busy: Duration,
    /// For a spout, the times from emit to ack, added up.
    #[doc(alias = "completeLatency")]
    pub latency: Duration,
    /// The last ten errors, oldest first.
    pub errors: Vec<String>,
}

impl TopologyHandle {
    /// Lets the spouts emit again.
    pub fn activate(&self) {
        self.0.scheduler.set_active(true);
    }

    /// Stops asking the spouts for tuples. Bolts go on. Called before the start, it has the topology start inactive.
    pub fn deactivate(&self) {
        self.0.scheduler.set_active(false);
    }

    /// A component's counters and errors, if there is one of that name.
    pub fn stats(&self, component: &str) -> Option<Stats> {
        self.0.plan.position(component).map(|index| self.0.stats(index))
    }
}

impl Shared {
    pub fn stats(&self, component: usize) -> Stats {
        let mut stats = Stats { errors: self.troubles[component].errors(), ..Stats::default() };
        for task in self.plan.components[component].tasks().filter(|&task| self.is_here(task)) {
            let counters = &self.slot(task).counters;
            stats.emitted += counters.emitted.get();
            stats.transferred += counters.transferred.get();
            stats.executed += counters.executed.get();
            stats.acked += counters.acked.get();
            stats.failed += counters.failed.get();
            stats.latency += Duration::from_nanos(counters.latency_nanos.get());
            stats.busy += self.busy(task);
        }
        stats
    }
}
