//! Tells the bolts of a linear topology when a request's tuples have all come.
//!
//! A task that is done with a request sends a mark to every task of the next bolt. Order holds between two tasks, so a
//! task that has a mark from each of its senders has had everything. Marks are anchored, which keeps the tree open.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;
use std::time::Duration;

use crate::{BasicBolt, BasicCollector, Bolt, Collector, Context, Declarer, Result, Tuple, values};

/// The stream of marks.
pub const MARKS: &str = "coord-stream";
/// How often a task drops the batches of requests that have failed or been given up.
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);

/// A bolt of a linear topology with one instance for each request and task. It emits the request's id first.
#[doc(alias("IBatchBolt", "BaseBatchBolt"))]
#[allow(unused_variables)]
pub trait BatchBolt: Send + 'static {
    /// Says what it emits. This is called on an instance that is never prepared.
    #[doc(alias = "declareOutputFields")]
    fn declare(&self, declarer: &mut Declarer);

    /// Called first, with the request's id.
    fn prepare(&mut self, context: &Context, request: i64) -> Result {
        Ok(())
    }

    /// Takes one of the request's tuples.
    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector<'_>) -> Result;

    /// Called once the bolt before has finished with the request, even if this task got none of its tuples.
    #[doc(alias = "finishBatch")]
    fn finish_batch(&mut self, request: i64, out: &mut BasicCollector<'_>) -> Result;
}

/// What a linear topology needs of either kind of bolt.
pub trait Step: Send + 'static {
    /// What it keeps for one request.
    type Batch: Send;

    fn declare(&self, declarer: &mut Declarer);

    fn prepare(&mut self, context: &Context) -> Result;

    fn begin(&mut self, context: &Context, request: i64) -> Result<Self::Batch>;

    fn execute(&mut self, batch: &mut Self::Batch, input: &Tuple, out: &mut BasicCollector<'_>) -> Result;

    fn finish(&mut self, batch: Self::Batch, request: i64, out: &mut BasicCollector<'_>) -> Result;

    fn cleanup(&mut self) -> Result;
}

pub struct EachTuple<B>(pub B);

impl<B: BasicBolt> Step for EachTuple<B> {
    type Batch = ();

    fn declare(&self, declarer: &mut Declarer) {
        self.0.declare(declarer);
    }

    fn prepare(&mut self, context: &Context) -> Result {
        self.0.prepare(context)
    }

    fn begin(&mut self, _: &Context, _: i64) -> Result {
        Ok(())
    }

    fn execute(&mut self, (): &mut (), input: &Tuple, out: &mut BasicCollector<'_>) -> Result {
        self.0.execute(input, out)
    }

    fn finish(&mut self, (): (), _: i64, _: &mut BasicCollector<'_>) -> Result {
        Ok(())
    }

    fn cleanup(&mut self) -> Result {
        self.0.cleanup()
    }
}

pub struct EachRequest<B>(pub Arc<dyn Fn() -> B + Send + Sync>);

impl<B: BatchBolt> Step for EachRequest<B> {
    type Batch = B;

    fn declare(&self, declarer: &mut Declarer) {
        (self.0)().declare(declarer);
    }

    fn prepare(&mut self, _: &Context) -> Result {
        Ok(())
    }

    fn begin(&mut self, context: &Context, request: i64) -> Result<B> {
        let mut bolt = (self.0)();
        bolt.prepare(context, request).map(|()| bolt)
    }

    fn execute(&mut self, bolt: &mut B, input: &Tuple, out: &mut BasicCollector<'_>) -> Result {
        bolt.execute(input, out)
    }

    fn finish(&mut self, mut bolt: B, request: i64, out: &mut BasicCollector<'_>) -> Result {
        bolt.finish_batch(request, out)
    }

    fn cleanup(&mut self) -> Result {
        Ok(())
    }
}

struct Batch<T> {
    /// From its first tuple on.
    kept: Option<T>,
    /// One of its tuples, held so that the request fails if this task restarts.
    held: Tuple,
    marks: usize,
}

pub struct Coordinated<S: Step> {
    step: S,
    /// The first bolt gets one tuple for each request, and only the task that got it finishes a batch.
    is_first: bool,
    senders: usize,
    batches: BTreeMap<i64, Batch<S::Batch>>,
    is_pruning: bool,
}

impl<S: Step> Coordinated<S> {
    pub fn new(step: S, is_first: bool) -> Self {
        Self { step, is_first, senders: 0, batches: BTreeMap::new(), is_pruning: false }
    }

    fn finish(&mut self, request: i64, out: &mut Collector) -> Result {
        let Some(Batch { mut kept, held, .. }) = self.batches.remove(&request) else { return Ok(()) };
        let had_tuples = kept.is_some();
        if !had_tuples && !self.is_first {
            kept = Some(self.step.begin(out.context(), request)?);
        }
        if let Some(kept) = kept {
            self.step.finish(kept, request, &mut BasicCollector::new(out, std::slice::from_ref(&held)))?;
        }
        out.emit_on(MARKS, [&held], values![request, had_tuples])?;
        out.ack(held);
        Ok(())
    }

    fn prune_later(&mut self, context: &Context) {
        if !self.batches.is_empty() && !std::mem::replace(&mut self.is_pruning, true) {
            context.wake_after(PRUNE_INTERVAL);
        }
    }
}

impl<S: Step> Bolt for Coordinated<S> {
    fn declare(&self, declarer: &mut Declarer) {
        self.step.declare(declarer);
        declarer.stream(MARKS, ["request", "had-tuples"]);
    }

    fn prepare(&mut self, context: &Context) -> Result {
        let marks = context.component().inputs().iter().filter(|input| input.stream().id() == MARKS);
        self.senders = marks.map(|input| context.tasks_of(input.stream().component()).len()).sum();
        self.step.prepare(context)
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        if input.is_tick() {
            return Ok(());
        }
        let request = input.get(0).map_err(|error| format!("the first field must be the request's id: {error}"))?;
        let (is_mark, mut begun) = (input.source_stream() == MARKS, None);
        let batch = self.batches.get_mut(&request);
        if !is_mark {
            let kept = match batch.map_or(&mut begun, |batch| &mut batch.kept) {
                Some(kept) => kept,
                empty => empty.insert(self.step.begin(out.context(), request)?),
            };
            self.step.execute(kept, &input, &mut BasicCollector::new(out, std::slice::from_ref(&input)))?;
        }
        let batch = match self.batches.entry(request) {
            Entry::Vacant(entry) => entry.insert(Batch { kept: begun, held: input, marks: 0 }),
            Entry::Occupied(entry) => {
                out.ack(input);
                entry.into_mut()
            }
        };
        batch.marks += usize::from(is_mark);
        if batch.marks == self.senders {
            self.finish(request, out)?;
        }
        self.prune_later(out.context());
        Ok(())
    }

    fn woken(&mut self, out: &mut Collector) -> Result {
        let context = out.context().clone();
        let unwanted = context.shared.unwanted(context.task, self.batches.keys().copied());
        for (_, batch) in self.batches.extract_if(.., |request, _| unwanted.contains(request)) {
            out.fail(batch.held);
        }
        self.is_pruning = false;
        self.prune_later(&context);
        Ok(())
    }

    fn cleanup(&mut self) -> Result {
        self.step.cleanup()
    }
}
