//! Runs a topology inside a test: on the caller's thread, on a virtual clock, and the same way every time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use downpour_engine::query::QueryError;
use downpour_engine::{DeadLetter, Error, Result};
use parking_lot::Mutex;

use crate::runtime::spout_task::SpoutTask;
use crate::runtime::{Orders, Shared, Task};
use crate::{Component, Context, Declarer, Spout, SpoutCollector, Stats, StreamId, Topology, TopologyHandle, Values};

const BUDGET: usize = 64;
/// [`Local::finish`] gives up after this much virtual time.
const FINISH_TIME_MAX: Duration = Duration::from_secs(3600);
/// How long a bolt that works in the background may stay silent, in real time.
const PATIENCE: Duration = Duration::from_secs(60);

/// A topology under test. Its tasks, groupings and acking are those of a real job.
///
/// Each method returns once no task has anything left to do at the present time, and waits for bolts that are
/// [busy](crate::Load) in the background. A spout is asked for tuples once in each virtual millisecond. Methods panic
/// if they are given a name that the topology does not have, or if the job would have failed.
#[doc(alias("LocalCluster", "completeTopology", "FeederSpout"))]
pub struct Local {
    shared: Arc<Shared>,
    tasks: Vec<Option<Box<dyn Task>>>,
    /// By spout.
    feeds: BTreeMap<String, Arc<Mutex<Feed>>>,
    letters: Vec<DeadLetter>,
    calls: i64,
}

impl Local {
    /// Starts a topology with its own spouts.
    pub fn new(topology: Topology) -> Result<Self> {
        Self::with_fed_spouts(topology, &[])
    }

    /// Starts a topology in which the named spouts are never opened, and emit what they are [fed](Self::feed).
    pub fn with_fed_spouts(topology: Topology, spouts: &[&str]) -> Result<Self> {
        let shared = topology.shared;
        shared.clock.set(Duration::ZERO);
        *shared.notify.lock() = Some(Arc::new(|_, _, message| eprintln!("{message}")));
        shared.start_hooks()?;
        let mut local =
            Self { tasks: shared.make_tasks(), shared, feeds: BTreeMap::new(), letters: Vec::new(), calls: 0 };
        for &id in spouts {
            let spout = local.shared.plan.find(id).filter(|component| component.is_spout());
            let spout = spout.ok_or_else(|| Error::new(format!("the topology has no spout \"{id}\"")))?;
            let feed = Arc::clone(local.feeds.entry(id.into()).or_default());
            for task in spout.tasks() {
                let (context, feed) = (Context { shared: Arc::clone(&local.shared), task }, Arc::clone(&feed));
                let make = Arc::new(move || Feeder(Arc::clone(&feed)));
                local.tasks[task as usize] = Some(Box::new(SpoutTask::new(context, make)));
            }
        }
        local.settle()?;
        Ok(local)
    }

    /// Has a fed spout emit a tracked tuple: on `"spout"`, or on `("spout", "stream")`.
    #[track_caller]
    pub fn feed(&mut self, stream: impl Into<StreamId>, values: Values) {
        let StreamId { component, stream } = stream.into();
        let mut feed = self.feed_of(&component).lock();
        feed.waiting.push_back((stream, values));
        feed.wakers.iter().for_each(Waker::wake_by_ref);
        drop(feed);
        self.advance(Duration::ZERO);
        let refusal = self.feed_of(&component).lock().refusal.take();
        assert!(refusal.is_none(), "spout \"{component}\": {}", refusal.unwrap_or_default());
    }

    /// Moves the clock on, and does all that falls due on the way.
    #[track_caller]
    #[doc(alias = "advanceClusterTime")]
    pub fn advance(&mut self, time: Duration) {
        if let Err(error) = self.run_until(time, |_| false) {
            panic!("{error}");
        }
    }

    /// Ends the fed spouts' input, runs until the other spouts have finished too and every tuple has its verdict, and
    /// closes the tasks. It is an error if that takes over an hour of virtual time.
    pub fn finish(&mut self) -> Result<()> {
        for feed in self.feeds.values() {
            let feed = &mut *feed.lock();
            feed.has_ended = true;
            feed.wakers.iter().for_each(Waker::wake_by_ref);
        }
        if !self.run_until(FINISH_TIME_MAX, |shared| shared.scheduler.lock().is_done)? {
            return Err(Error::new("the topology has not ended after an hour of virtual time")
                .hint("each spout must call finish, and each tracked tuple must be acked"));
        }
        self.close(true);
        Ok(())
    }

    /// Calls a DRPC function, and moves the clock on until it has answered.
    #[track_caller]
    #[doc(alias = "LocalDRPC")]
    pub fn call(&mut self, function: &str, arguments: &str) -> Result<String, QueryError> {
        self.calls += 1;
        let (id, timeout) = (self.calls, self.shared.plan.call_timeout);
        self.shared.submit(function, arguments, id)?;
        if let Err(error) = self.run_until(timeout, |shared| !shared.requests.is_wanted(id)) {
            panic!("{error}");
        }
        self.shared.requests.withdraw(id, timeout)
    }

    /// Takes what has been emitted on a stream since the last call: task by task, and for each in order.
    #[track_caller]
    pub fn emitted(&mut self, stream: impl Into<StreamId>) -> Vec<Values> {
        let StreamId { component, stream } = stream.into();
        let component = self.component(&component);
        let is_declared = component.streams().iter().any(|declared| declared.id() == stream);
        assert!(is_declared, "{} has no stream \"{stream}\"", component.title());
        let mut emitted = Vec::new();
        for task in component.tasks() {
            let record = &mut self.shared.slot(task).outlet.lock().record;
            emitted.extend(record.extract_if(.., |(on, _)| on.id() == stream).map(|(_, values)| values));
        }
        emitted
    }

    /// Takes the tuples of a fed spout that have been acked since the last call.
    #[track_caller]
    pub fn acked(&mut self, spout: &str) -> Vec<Values> {
        std::mem::take(&mut self.feed_of(spout).lock().acked)
    }

    /// Takes the tuples of a fed spout that have failed or timed out since the last call. They are not replayed.
    #[track_caller]
    pub fn failed(&mut self, spout: &str) -> Vec<Values> {
        std::mem::take(&mut self.feed_of(spout).lock().failed)
    }

    /// A component's counters and errors.
    #[track_caller]
    pub fn stats(&self, component: &str) -> Stats {
        TopologyHandle(Arc::clone(&self.shared)).stats(self.component(component).id()).unwrap_or_default()
    }

    /// All dead letters so far.
    pub fn dead_letters(&self) -> &[DeadLetter] {
        &self.letters
    }

    #[track_caller]
    fn component(&self, id: &str) -> &Component {
        let Some(component) = self.shared.plan.find(id) else { panic!("the topology has no component \"{id}\"") };
        component
    }

    #[track_caller]
    fn feed_of(&self, spout: &str) -> &Mutex<Feed> {
        let Some(feed) = self.feeds.get(spout) else { panic!("\"{spout}\" was not given to Local::with_fed_spouts") };
        feed
    }

    /// Goes from timer to timer for `time` at most. Returns whether `is_reached` came true, which stops the clock.
    fn run_until(&mut self, time: Duration, mut is_reached: impl FnMut(&Shared) -> bool) -> Result<bool> {
        let end = self.shared.clock.now().saturating_add(time);
        loop {
            self.settle()?;
            let is_reached = is_reached(&self.shared);
            if is_reached || self.shared.clock.now() == end {
                return Ok(is_reached);
            }
            self.shared.clock.set(self.shared.scheduler.lock().next_timer().min(end));
        }
    }

    /// Gives turns until none is wanted at the present time.
    fn settle(&mut self) -> Result<()> {
        let (shared, scheduler, now) = (&*self.shared, &self.shared.scheduler, self.shared.clock.now());
        while shared.failure.get().is_none() {
            let mut agenda = scheduler.lock();
            let Some((id, orders)) = scheduler.begin(&mut agenda, now) else {
                let Some(busy) = agenda.busy_in_background() else { return Ok(()) };
                if scheduler.watch.wait_while_for(&mut agenda, |agenda| !agenda.has_work(), PATIENCE).timed_out() {
                    let bolt = shared.plan.components[shared.slot(busy).component].title();
                    shared.fail(Error::new(format!("{bolt} has been busy and silent for {PATIENCE:?}")));
                }
                continue;
            };
            drop(agenda);
            let standing = self.tasks[id as usize].as_mut().map(|task| task.turn(Orders { budget: BUDGET, ..orders }));
            scheduler.end(&mut scheduler.lock(), id, standing, now);
            self.letters.extend(shared.journal.take_page(false).into_iter().flat_map(|page| page.letters));
        }
        shared.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn close(&mut self, is_orderly: bool) {
        self.tasks.iter_mut().filter_map(Option::take).for_each(|mut task| task.close(is_orderly));
        if is_orderly {
            self.shared.end_hooks();
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.close(self.shared.failure.get().is_none() && !std::thread::panicking());
    }
}

#[derive(Default)]
struct Feed {
    waiting: VecDeque<(String, Values)>,
    wakers: Vec<Waker>,
    has_ended: bool,
    refusal: Option<String>,
    acked: Vec<Values>,
    failed: Vec<Values>,
}

struct Feeder(Arc<Mutex<Feed>>);

impl Spout for Feeder {
    type Id = Values;

    /// It emits on the streams of the spout that it stands in for.
    fn declare(&self, _: &mut Declarer) {}

    fn open(&mut self, context: &Context) -> crate::Result {
        self.0.lock().wakers.push(context.waker());
        Ok(())
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<Values>) -> crate::Result {
        let feed = &mut *self.0.lock();
        match feed.waiting.pop_front() {
            Some((stream, values)) => {
                feed.refusal = out.emit_on(&stream, values.clone(), Some(values)).err().map(|error| error.to_string());
                out.context().waker().wake();
            }
            None if feed.has_ended => out.finish(),
            None => out.pause(Duration::MAX),
        }
        Ok(())
    }

    fn ack(&mut self, values: Values, _: &mut SpoutCollector<Values>) -> crate::Result {
        self.0.lock().acked.push(values);
        Ok(())
    }

    fn fail(&mut self, values: Values, _: &mut SpoutCollector<Values>) -> crate::Result {
        self.0.lock().failed.push(values);
        Ok(())
    }
}
