//! Makes a topology a job. Its tasks run inside one source, which pushes the pages of the journal into the graph.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use downpour_engine::source::{Decode, Feed, Partition, Position, Stamp, Summary, WorkerId};
use downpour_engine::{Context, Graph, Guarantee, Result, Source};

use super::Shared;
use super::journal::Page;
use super::peers::{Account, Note};
use super::pool::Pool;
use super::standstill::Standstill;
use super::status::Reporter;
use super::stored::{self, Update};
use super::trees::SWEEPS;
use crate::drpc::Functions;

/// The name of the source and of the first worker's partition. Checkpoints depend on it.
const NAME: &str = "topology";
/// How often the journal and the counters are passed on.
const VISIT_INTERVAL: Duration = Duration::from_millis(50);
/// The same while the topology drains, the journal is full, or spouts keep waiting for checkpoints.
const URGENT_VISIT_INTERVAL: Duration = Duration::from_millis(5);
/// How long the tasks of a job that has failed have to let go of what they hold.
const ABANDON_TIME: Duration = Duration::from_millis(900);
/// For the last page, after the tasks' last calls.
const LAST_PAGE_TIME: Duration = Duration::from_millis(100);

pub fn graph(shared: Arc<Shared>) -> Graph {
    let mut graph = Graph::new(&shared.plan.name);
    shared.plan.workers.into_iter().for_each(|workers| graph.prefer_workers(workers));
    let (signal, restored) = channel();
    let updates = graph.source(NAME, Box::new(Tasks { shared: Arc::clone(&shared), restored }), None, || Pages);
    stored::add(&mut graph, &shared, updates, &signal);
    if !shared.functions().is_empty() {
        graph.serve(Arc::new(Functions(shared)));
    }
    graph
}

struct Chunk {
    page: Page,
    /// Tuples that spouts have emitted since the last chunk.
    emitted: u64,
}

struct Tasks {
    shared: Arc<Shared>,
    restored: Receiver<()>,
}

impl Source<Chunk> for Tasks {
    fn is_bounded(&self) -> bool {
        self.shared.plan.components.iter().all(|component| !component.is_spout() || component.is_bounded)
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        self.shared.place_tasks(worker);
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let Self { shared, restored } = *self;
        feed.ignore_pause();
        feed.allow_for_stop(shared.plan.stop_time() + LAST_PAGE_TIME);
        let stateful = shared.plan.components.iter().filter(|component| component.is_stateful).count();
        for _ in 0..stateful * feed.threads() {
            while restored.recv_timeout(VISIT_INTERVAL).is_err() {
                if feed.is_stopping() {
                    return Ok(());
                }
            }
        }
        shared.start_hooks()?;
        let (teller, released) = (feed.clone(), Arc::downgrade(&shared));
        // The feed holds the whole job, which holds `shared`: the link back is cut when this source returns.
        *shared.notify.lock() = Some(Arc::new(move |component, level, message| match component {
            Some(component) => teller.report(component, level, message),
            None => teller.notify(message),
        }));
        shared.journal.set_durable(feed.is_checkpointed());
        let tasks =
            shared.plan.components.iter().filter(|component| component.is_stateful).flat_map(|bolt| bolt.tasks());
        if let Some((store, bytes)) = feed.cold_store() {
            shared.journal.set_room((store, bytes / tasks.filter(|&task| shared.is_here(task)).count().max(1)));
        }
        let worker = shared.worker().index;
        let name = if worker == 0 { NAME.to_owned() } else { format!("{NAME} in worker {worker}") };
        // A checkpoint may repeat the restored position, which must not pass for one of this process's pages.
        let first_offset = feed.restored().get(&name).map_or(0, |restored| restored.position.offset);
        let partition = feed.open(&name, worker as u32);
        feed.on_checkpoint(move |positions, _| {
            if let Some((shared, position)) = released.upgrade().zip(positions.get(&name)) {
                shared.release_acks(position.offset.saturating_sub(first_offset));
            }
        });
        feed.ready();
        shared.link(&feed);
        shared.requests.open();
        shared.scheduler.set_paused(feed.is_paused());
        Pool::start(&shared, feed.threads());
        let host = Host {
            shared: &shared,
            feed: &feed,
            reporter: Reporter::new(&shared, &feed),
            partition,
            first_offset,
            emitted: 0,
            standstill: Standstill::new(),
            stopped_at: None,
            account: None,
            spared_at: Instant::now(),
        };
        host.run();
        *shared.notify.lock() = None;
        shared.failure.get().cloned().map_or(Ok(()), Err)
    }
}

/// The source's thread, while the tasks run.
struct Host<'a> {
    shared: &'a Arc<Shared>,
    feed: &'a Feed<Chunk>,
    reporter: Reporter<'a>,
    partition: Partition<Chunk>,
    first_offset: u64,
    emitted: u64,
    standstill: Standstill,
    stopped_at: Option<Instant>,
    /// What the referee was told last.
    account: Option<Account>,
    /// When the other workers' spouts were last told which of their trees wait here.
    spared_at: Instant,
}

impl Host<'_> {
    fn run(mut self) {
        let (shared, scheduler) = (self.shared, &self.shared.scheduler);
        while !scheduler.lock().is_done && !self.is_abandoned() && !self.has_been_stopping(shared.plan.drain_time) {
            self.feed.set_parts(self.reporter.look());
            let is_draining = scheduler.lock().is_draining();
            let is_urgent = is_draining || shared.journal.is_full() || self.standstill.is_recurring();
            self.sleep(if is_urgent { URGENT_VISIT_INTERVAL } else { VISIT_INTERVAL });
            if self.stopped_at.is_some() || self.feed.wait_for([&self.partition], Duration::ZERO).is_some() {
                self.pass_on();
            }
            scheduler.set_paused(self.feed.is_paused());
            self.tell_peers();
            if self.standstill.needs_checkpoint(shared) || (is_draining && shared.journal.held_acks() > 0) {
                self.feed.hurry_checkpoint();
            }
        }
        shared.requests.close();
        let is_orderly = !self.is_abandoned();
        scheduler.close(is_orderly);
        shared.announce_credit();
        if !is_orderly {
            self.stopped_at.get_or_insert_with(Instant::now);
        }
        let time = if is_orderly { shared.plan.stop_time() } else { ABANDON_TIME };
        while !scheduler.lock().is_closed() && !self.has_been_stopping(time) {
            self.sleep(Duration::from_millis(1));
        }
        self.pass_on();
        self.feed.set_parts(self.reporter.look());
        if is_orderly && scheduler.lock().is_closed() {
            shared.end_hooks();
        }
    }

    fn tell_peers(&mut self) {
        let Some(account) = self.shared.account() else { return };
        if self.account.replace(account.clone()).as_ref() != Some(&account) {
            self.shared.tell(0, &Note::Account(account));
        }
        if self.shared.plan.timeout.is_some_and(|timeout| self.spared_at.elapsed() >= timeout / SWEEPS) {
            self.spared_at = Instant::now();
            self.shared.spare_waiting_trees();
        }
    }

    fn is_abandoned(&self) -> bool {
        self.feed.is_abandoned() || self.shared.failure.get().is_some()
    }

    fn has_been_stopping(&self, time: Duration) -> bool {
        self.stopped_at.is_some_and(|at| at.elapsed() >= time)
    }

    fn sleep(&mut self, time: Duration) {
        if self.stopped_at.is_some() {
            std::thread::sleep(time);
        } else if !self.feed.sleep(time) {
            self.stopped_at = Some(Instant::now());
            if !self.is_abandoned() {
                self.shared.scheduler.stop();
            }
        }
    }

    fn pass_on(&mut self) {
        let spouts = self.shared.plan.components.iter().filter(|it| it.is_spout() && !it.is_connector);
        let emitted: u64 =
            spouts.flat_map(|it| it.tasks()).map(|task| self.shared.slot(task).counters.emitted.get()).sum();
        let emitted = emitted - std::mem::replace(&mut self.emitted, emitted);
        if let Some(page) = self.shared.journal.take_page(emitted > 0) {
            let (bytes, offset) = (page.bytes, self.first_offset + page.number);
            self.partition.push(Chunk { page, emitted }, bytes, Position { offset, ..Position::default() });
        }
    }
}

struct Pages;

impl Decode<Chunk> for Pages {
    type Decoded = Page;
    type Output = Update;

    fn decode(&mut self, Chunk { page, emitted }: Chunk, _: i64) -> (Page, Summary) {
        (page, Summary { lines: emitted, rows: emitted, ..Summary::default() })
    }

    fn finish(&mut self, page: Page, _: &Stamp, context: &mut Context<'_, Update>) {
        page.letters.into_iter().for_each(|letter| context.reject(letter));
        for (index, (task, changes)) in page.changes.into_iter().enumerate() {
            context.send(Update { task, serial: (page.number, index), changes: Arc::new(changes) });
        }
    }
}
