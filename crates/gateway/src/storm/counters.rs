//! Each component's counters over Storm's windows of time. A worker keeps its own past, and nimbus adds them up.

use std::collections::{BTreeMap, VecDeque};
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use downpour_cluster::JobInfo;
use downpour_cluster::worker::Phase;
use downpour_engine::JobHandle;
use downpour_engine::metrics::{Kind, Level, Message, OperatorStatus, PartitionStatus, Share, Status};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::backend::Question;
use crate::served::Served;
use crate::wire::Refusal;

/// In seconds. After them comes all time.
pub const WINDOWS: [u64; 3] = [600, 10_800, 86_400];
/// A window moves in steps of this part of it, as in Storm.
const STEPS: u64 = 20;

/// One for each of [`WINDOWS`], and one for all time.
pub type ByWindow<T> = [T; WINDOWS.len() + 1];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub executed: u64,
    pub emitted: u64,
    pub acked: u64,
    pub failed: u64,
    /// Summed over those acked.
    pub latency_nanos: u64,
    pub busy_nanos: u64,
    /// The share of the time that its busiest task worked.
    pub capacity: f64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.executed += other.executed;
        self.emitted += other.emitted;
        self.acked += other.acked;
        self.failed += other.failed;
        self.latency_nanos += other.latency_nanos;
        self.busy_nanos += other.busy_nanos;
        self.capacity = self.capacity.max(other.capacity);
    }
}

impl Counts {
    fn between(then: &OperatorStatus, now: &OperatorStatus, milliseconds: u64) -> Self {
        let [earlier, tuples] = [then, now].map(|status| status.tuples.unwrap_or_default());
        let busy_before = |task: usize| then.threads.get(task).map_or(0, |share| share.busy_nanos);
        let busy = now.threads.iter().enumerate().map(|(task, now)| now.busy_nanos.saturating_sub(busy_before(task)));
        Self {
            executed: now.rows_in.saturating_sub(then.rows_in),
            emitted: now.rows_out.saturating_sub(then.rows_out),
            acked: tuples.acked.saturating_sub(earlier.acked),
            failed: tuples.failed.saturating_sub(earlier.failed),
            latency_nanos: tuples.latency_nanos.saturating_sub(earlier.latency_nanos),
            busy_nanos: now.busy_nanos.saturating_sub(then.busy_nanos),
            capacity: busy.max().unwrap_or(0) as f64 / 1e6 / milliseconds.max(1) as f64,
        }
    }
}

/// A spout or a bolt. In a job that is no topology, the inputs stand for spouts and the other operators for bolts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Component {
    pub is_spout: bool,
    pub inputs: Vec<String>,
    pub tasks: Vec<Share>,
    pub counts: ByWindow<Counts>,
    /// Newest first.
    pub errors: Vec<Message>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub components: BTreeMap<String, Component>,
    pub partitions: Vec<PartitionStatus>,
}

impl Counters {
    /// Over those of the job's workers that answer.
    pub fn of(served: &Served, job: &JobInfo) -> Self {
        let is_up = job.workers.iter().any(|worker| matches!(worker.phase, Phase::Running | Phase::Finished));
        let workers = is_up.then(|| served.workers(&job.name).ok()).flatten();
        let mut whole = Self::default();
        for part in workers.iter().flat_map(|workers| workers.ask_all(&AskCounters {})).flatten() {
            whole.partitions.extend(part.partitions);
            for (id, part) in part.components {
                let component = whole.components.entry(id).or_default();
                (component.is_spout, component.inputs) = (part.is_spout, part.inputs);
                component.tasks.extend(part.tasks);
                component.counts.iter_mut().zip(part.counts).for_each(|(sum, counts)| *sum += counts);
                component.errors.extend(part.errors);
                component.errors.sort_by_key(|error| -error.time);
            }
        }
        whole
    }

    /// Asks several jobs at once, so that one which hangs does not add to the wait for another.
    pub fn of_each(served: &Served, jobs: &[JobInfo]) -> Vec<Self> {
        std::thread::scope(|scope| {
            let asking: Vec<_> = jobs.iter().map(|job| scope.spawn(|| Self::of(served, job))).collect();
            asking.into_iter().map(|asking| asking.join().unwrap_or_default()).collect()
        })
    }

    pub fn tasks(&self) -> usize {
        self.components.values().map(|component| component.tasks.len()).sum()
    }

    /// How many of a component's tuples others have taken. One with several inputs is taken to get its tuples from
    /// each in the measure of what that emits.
    pub fn transferred(&self, id: &str, window: usize) -> u64 {
        let emitted = |id: &str| self.components.get(id).map_or(0, |sender| u128::from(sender.counts[window].emitted));
        let takers = self.components.values().filter(|taker| taker.inputs.iter().any(|input| input == id));
        let share = |taker: &Component| {
            let offered: u128 = taker.inputs.iter().map(|input| emitted(input)).sum();
            (u128::from(taker.counts[window].executed) * emitted(id) / offered.max(1)) as u64
        };
        takers.map(share).sum()
    }
}

/// A worker's statuses at each step of each window, oldest first.
#[derive(Default)]
pub struct Past(Mutex<[VecDeque<Arc<Status>>; WINDOWS.len()]>);

impl Past {
    pub async fn keep(self: Arc<Self>, job: JobHandle) {
        let step_secs = WINDOWS[0] / STEPS;
        for step in 1.. {
            tokio::time::sleep(Duration::from_secs(step_secs)).await;
            let Status { time, operators, .. } = job.status();
            let status = Arc::new(Status { time, operators, ..Status::default() });
            for (kept, window) in self.0.lock().iter_mut().zip(WINDOWS) {
                if (step * step_secs).is_multiple_of(window / STEPS) {
                    kept.push_back(Arc::clone(&status));
                    kept.drain(..kept.len().saturating_sub(STEPS as usize + 1));
                }
            }
        }
    }

    /// The status at each window's start, unless the worker is younger than the window.
    fn starts(&self) -> ByWindow<Option<Arc<Status>>> {
        let kept = self.0.lock();
        std::array::from_fn(|window| kept.get(window).filter(|kept| kept.len() > STEPS as usize)?.front().cloned())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AskCounters {}

impl Question for AskCounters {
    const PATH: &str = "/api/worker/counters";
    const SUMMARY: &str = "This worker's counters over Storm's windows";
    /// Thrift clients wait for seven seconds.
    const TIME_MAX: Duration = Duration::from_secs(5);
    type Answer = Counters;

    fn answer(self, job: &JobHandle, served: &Served) -> Result<Counters, Refusal> {
        let (starts, now, at_start) = (served.past.starts(), job.status(), OperatorStatus::default());
        let is_topology = now.operators.iter().any(|operator| operator.kind == Kind::Host);
        let is_shown = |operator: &&OperatorStatus| !is_topology || matches!(operator.kind, Kind::Spout | Kind::Bolt);
        let component = |operator: &OperatorStatus| {
            let counts = starts.each_ref().map(|start| {
                let then = start.as_ref().and_then(|start| start.operator(&operator.id)).unwrap_or(&at_start);
                Counts::between(then, operator, now.time.abs_diff(start.as_ref().map_or(now.started_at, |it| it.time)))
            });
            let is_its = |said: &&Message| said.level == Level::Error && said.operator.as_ref() == Some(&operator.id);
            let mut inputs = operator.inputs.clone();
            inputs.sort();
            inputs.dedup();
            Component {
                is_spout: matches!(operator.kind, Kind::Spout | Kind::Source),
                inputs,
                tasks: operator.threads.clone(),
                counts,
                errors: now.messages.iter().rev().filter(is_its).cloned().collect(),
            }
        };
        let components = now.operators.iter().filter(is_shown).map(|it| (it.id.clone(), component(it))).collect();
        Ok(Counters { components, partitions: now.partitions })
    }
}
