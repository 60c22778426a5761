//! Shows a worker's tasks in the job's status, and what they emit to whoever asks for a sample.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use downpour_engine::metrics::{Kind, OperatorStatus, Share, Tuples};
use downpour_engine::sample::{Sample, Tap};
use downpour_engine::source::Feed;

use super::Shared;
use crate::{Component, Grouping, Stream, Value, Values};

pub struct Reporter<'a> {
    shared: &'a Shared,
    /// By component.
    parts: Vec<Part>,
    looked_at: Instant,
}

struct Part {
    /// Unless it emits nothing.
    tap: Option<Arc<Tap>>,
    /// For how long its tasks have been held back, on average. Tasks keep no clock for that: it is sampled.
    blocked: Duration,
}

impl<'a> Reporter<'a> {
    pub fn new<C: Send + 'static>(shared: &'a Shared, feed: &Feed<C>) -> Self {
        let tap = |component: &Component| (!component.streams().is_empty()).then(|| feed.tap(component.id()));
        let parts = shared.plan.components.iter().map(|it| Part { tap: tap(it), blocked: Duration::ZERO }).collect();
        Self { shared, parts, looked_at: Instant::now() }
    }

    /// To be called many times a second.
    pub fn look(&mut self) -> Vec<OperatorStatus> {
        let elapsed = std::mem::replace(&mut self.looked_at, Instant::now()).elapsed();
        let parts = self.parts.iter_mut().enumerate();
        parts.map(|(index, part)| part.look(self.shared, index, elapsed)).collect()
    }
}

impl Part {
    fn look(&mut self, shared: &Shared, index: usize, elapsed: Duration) -> OperatorStatus {
        let (component, stats) = (&shared.plan.components[index], shared.stats(index));
        let (mut threads, mut held_back, mut queued_rows) = (Vec::new(), 0, 0);
        for task in component.tasks().filter(|&task| shared.is_here(task)) {
            let slot = shared.slot(task);
            let rows = if component.is_spout() { &slot.counters.emitted } else { &slot.counters.executed }.get();
            threads.push(Share {
                worker: shared.worker().index,
                rows,
                busy_nanos: shared.busy(task).as_nanos() as u64,
            });
            held_back += u32::from(slot.is_stalled() || slot.pending_at_max.load(Relaxed) > 0);
            queued_rows += slot.queued() as u64;
        }
        self.blocked += elapsed * held_back / threads.len().max(1) as u32;
        self.tap.iter().for_each(|tap| tap.offer(|most| sample(shared, component, most)));
        let senders = component.inputs().iter().map(|input| input.stream().component().to_owned());
        OperatorStatus {
            name: component.id().into(),
            kind: if component.is_spout() { Kind::Spout } else { Kind::Bolt },
            inputs: senders.chain(component.graph_node.clone().filter(|_| component.is_spout())).collect(),
            feeds: component.graph_node.iter().filter(|_| !component.is_spout()).cloned().collect(),
            keyed: component
                .inputs()
                .iter()
                .any(|it| matches!(it.grouping(), Grouping::Fields(key) if !key.is_empty())),
            rows_in: stats.executed,
            rows_out: stats.emitted,
            busy_nanos: stats.busy.as_nanos() as u64,
            blocked_nanos: self.blocked.as_nanos() as u64,
            tuples: Some(Tuples {
                acked: stats.acked,
                failed: stats.failed,
                latency_nanos: stats.latency.as_nanos() as u64,
            }),
            queued_rows,
            threads,
            ..OperatorStatus::default()
        }
    }
}

/// Collects what the tasks have kept since the last call, and has them keep more.
fn sample(shared: &Shared, component: &Component, most: usize) -> Sample {
    let (mut sample, tasks) = (Sample::default(), component.tasks().filter(|&task| shared.is_here(task)));
    for mut outlet in tasks.filter_map(|task| shared.slot(task).outlet.try_lock()) {
        let emits = outlet.take_sample(most);
        drop(outlet);
        emits.iter().for_each(|(stream, values)| sample.append(row(stream, values, component.streams().len() > 1)));
    }
    sample
}

fn row(stream: &Stream, values: &Values, names_stream: bool) -> Sample {
    let name = names_stream.then(|| ("stream".to_owned(), Some(stream.id().to_owned())));
    let cells = values.iter().map(|value| (*value != Value::Null).then(|| value.to_string()));
    let (columns, cells) = name.into_iter().chain(stream.fields().iter().cloned().zip(cells)).unzip();
    Sample { columns, rows: vec![cells] }
}
