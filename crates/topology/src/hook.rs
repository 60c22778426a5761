//! Code that runs once in each worker, around its tasks.

use downpour_engine::metrics::Level;

use crate::runtime::Shared;
use crate::runtime::troubles::{guard, into_job_error};
use crate::{Component, Config, Result, TaskId};

/// Sets up and takes down what the tasks of one worker share, such as a pool of connections.
#[doc(alias("IWorkerHook", "BaseWorkerHook"))]
#[allow(unused_variables)]
pub trait WorkerHook: Send + 'static {
    /// Called before any task starts. An error fails the job.
    fn start(&mut self, worker: &WorkerContext<'_>) -> Result {
        Ok(())
    }

    /// Called after the last `close` and `cleanup`, when the job ends or is stopped; not after a crash.
    fn shutdown(&mut self) -> Result {
        Ok(())
    }
}

/// A worker's view of the topology.
#[doc(alias = "WorkerTopologyContext")]
pub struct WorkerContext<'a>(pub(crate) &'a Shared);

impl WorkerContext<'_> {
    /// Which worker this is, from 0.
    pub fn index(&self) -> usize {
        self.0.worker().index
    }

    /// How many workers the job has.
    pub fn count(&self) -> usize {
        self.0.worker().count
    }

    /// The tasks that run in this worker.
    #[doc(alias = "getThisWorkerTasks")]
    pub fn tasks(&self) -> Vec<TaskId> {
        self.0.tasks().collect()
    }

    /// All of the topology's components, in the order of their ids.
    pub fn components(&self) -> &[Component] {
        &self.0.plan.components
    }

    /// The topology's settings, over the defaults.
    pub fn config(&self) -> &Config {
        &self.0.plan.config
    }
}

impl Shared {
    pub fn start_hooks(&self) -> downpour_engine::Result<()> {
        let started = guard(|| self.hooks.lock().iter_mut().try_for_each(|hook| hook.start(&WorkerContext(self))));
        started.map_err(|error| into_job_error(error).within("a worker hook"))
    }

    /// The last to start is the first to end.
    pub fn end_hooks(&self) {
        let hooks = std::mem::take(&mut *self.hooks.lock());
        for error in hooks.into_iter().rev().filter_map(|mut hook| guard(move || hook.shutdown()).err()) {
            self.notify(None, Level::Error, &format!("a worker hook: error: {error}"));
        }
    }
}
