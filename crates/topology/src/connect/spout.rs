//! A source as a spout. The source, the operator that checkpoints the backlog, and the spout's tasks share a [`Link`].
//!
//! Each worker has its own. The source is divided among the workers that have one of the spout's tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use downpour_connectors::Input;
use downpour_engine::operator::ThreadId;
use downpour_engine::source::{Decode, Feed, LogCodec, WorkerId};
use downpour_engine::state::{Changes, Entry, KeyGroup, State};
use downpour_engine::time::{Clocks, Tick};
use downpour_engine::{self as engine, Error, Graph, Guarantee, Operator, Source};
use downpour_formats::Type;
use parking_lot::Mutex;

use super::backlog::{Attempt, Backlog, Next, SIGNATURE, Tuples};
use super::input::{Layout, Records};
use super::order::{self, Ticketed};
use super::{Connector, LINES, refused};
use crate::runtime::troubles::fail_job;
use crate::{Context, Declarer, Result, Spout, SpoutCollector, SpoutDeclarer, TaskId, TopologyBuilder, Values};

/// How many chunks the source may read ahead of the spout.
const CHUNKS_AHEAD: u64 = 4;
/// While there is a backlog, it is looked at this often, so that acks and dead letters reach a checkpoint.
const LOOK_EVERY_MS: i64 = 100;
/// Of all stored entries. Their keys say which worker loads them.
const GROUP: KeyGroup = KeyGroup(0);

#[derive(Default)]
struct Link {
    backlog: Backlog,
    is_in_graph: bool,
    is_restored: bool,
    is_damaged: bool,
    /// Chunks that have come from the source in this process, and how many it pushed in all once it has ended.
    received: u64,
    total: Option<u64>,
    /// [`Feed::limit_chunks`], while the source runs.
    limit: Option<Box<dyn Fn(u64) + Send>>,
    wakers: BTreeMap<TaskId, Waker>,
}

type Shared = Arc<Mutex<Link>>;

impl Link {
    fn let_read(&self) {
        let room = CHUNKS_AHEAD.saturating_sub(self.backlog.fresh_chunks() as u64);
        self.limit.iter().for_each(|limit| limit(self.received + room));
    }

    fn wake(&self) {
        self.wakers.values().for_each(Waker::wake_by_ref);
    }
}

impl TopologyBuilder {
    /// Adds a spout that emits a source's records. Its tasks share them, so only a single task keeps their order.
    /// In [`Local`](crate::Local) mode it must be fed.
    pub fn connector_spout(&mut self, id: &str, mut connector: Connector) -> engine::Result<SpoutDeclarer<'_>> {
        if connector.columns.is_empty() {
            connector.serde.get_or_insert_with(|| LINES.into());
            connector = connector.field("line", Type::String);
        }
        let (columns, mut in_value) = (&connector.columns, Vec::new());
        let assembled = connector.assembly().input(|columns| {
            in_value = columns.to_vec();
            connector.format(columns)
        });
        let (input, format) = assembled.map_err(refused("spout", id))?;

        let is_line = connector.serde.as_ref().is_some_and(|serde| serde.eq_ignore_ascii_case(LINES));
        let line = columns.iter().position(|column| is_line && in_value.contains(column));
        let layout = Layout { spout: id.into(), columns: columns.clone(), zone: connector.zone.clone(), line };
        let (link, name) = (Shared::default(), id.to_owned());
        let spout = ConnectorSpout {
            link: Arc::clone(&link),
            fields: columns.iter().map(|column| column.name.clone()).collect(),
            is_bounded: match &input {
                Input::Bytes(source) => source.is_bounded(),
                Input::Rows(source) => source.is_bounded(),
            },
            attempts: connector.attempts,
            retry_delay: connector.retry_delay,
        };
        self.extensions.push(Box::new(move |graph, shared| {
            let tasks = shared.plan.find(&name).map_or(0, |spout| spout.tasks().len());
            match input {
                Input::Rows(source) => add(graph, name, tasks, link, source, move || layout.clone()),
                Input::Bytes(source) => {
                    add(graph, name, tasks, link, source, move || Records::new(layout.clone(), Arc::clone(&format)));
                }
            }
            Ok(())
        }));
        let declarer = self.spout(id, move || spout.clone());
        declarer.draft.declared.graph_node = Some(backlog_name(id));
        Ok(declarer)
    }
}

fn backlog_name(spout: &str) -> String {
    format!("backlog of {spout}")
}

fn add<C: Send + 'static, D: Decode<C, Output = Ticketed<Tuples>>>(
    graph: &mut Graph,
    spout: String,
    tasks: usize,
    link: Shared,
    source: Box<dyn Source<C>>,
    decoder: impl Fn() -> D + Send + Sync + 'static,
) {
    link.lock().is_in_graph = true;
    let paced = Box::new(Paced { source, link: Arc::clone(&link), tasks, is_read_here: true });
    let chunks = graph.source(&format!("source of {spout}"), paced, None, decoder);
    let chunks = order::gather(graph, chunks);
    graph.operator(&backlog_name(&spout), Some(SIGNATURE.into()), &[chunks], move |thread| Keeper {
        link: (thread.index == thread.worker_first).then(|| Arc::clone(&link)),
        spout: spout.clone(),
        arrived: Vec::new(),
    });
}

/// A source that reads only as fast as the spout emits, and says when it has ended.
struct Paced<C> {
    source: Box<dyn Source<C>>,
    link: Shared,
    /// The spout's, in all workers. They are dealt out from the first worker on.
    tasks: usize,
    is_read_here: bool,
}

impl<C: Send + 'static> Source<C> for Paced<C> {
    fn is_bounded(&self) -> bool {
        self.source.is_bounded()
    }

    fn guarantee(&self) -> Guarantee {
        self.source.guarantee()
    }

    fn log_codec(&self) -> Option<LogCodec<C>> {
        self.source.log_codec()
    }

    fn open(&mut self, worker: WorkerId) -> engine::Result<()> {
        let reader = WorkerId { count: worker.count.min(self.tasks), ..worker };
        self.is_read_here = reader.index < reader.count;
        if !self.is_read_here {
            return Ok(());
        }
        self.link.lock().backlog.belong_to(reader);
        self.source.open(reader)
    }

    fn run(self: Box<Self>, feed: Feed<C>) -> engine::Result<()> {
        if !self.is_read_here {
            feed.ready();
            return Ok(());
        }
        let (mut link, limited) = (self.link.lock(), feed.clone());
        link.limit = Some(Box::new(move |total| limited.limit_chunks(total)));
        link.let_read();
        drop(link);
        let result = self.source.run(feed.clone());
        let link = &mut *self.link.lock();
        link.limit = None;
        link.total = (result.is_ok() && !feed.is_stopping()).then(|| feed.chunks_pushed());
        link.wake();
        result
    }
}

/// Fills the backlog and checkpoints it. Only the thread that gathers has the link.
struct Keeper {
    link: Option<Shared>,
    spout: String,
    arrived: Vec<Ticketed<Tuples>>,
}

impl Operator<Ticketed<Tuples>, Vec<()>> for Keeper {
    fn accept(&mut self, _: usize, chunk: Ticketed<Tuples>, _: &mut engine::Context<'_, Vec<()>>) {
        self.arrived.push(chunk);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut engine::Context<'_, Vec<()>>) {
        let Some(mut link) = self.link.as_ref().map(|link| link.lock()) else { return };
        let (count, letters) = (self.arrived.len(), link.backlog.take_dead_letters(&self.spout));
        link.received += count as u64;
        order::in_order(&mut self.arrived).for_each(|tuples| link.backlog.add(tuples));
        if count + letters.len() > 0 {
            link.let_read();
            link.wake();
        }
        letters.into_iter().for_each(|letter| context.reject(letter));
        if !link.backlog.is_empty() {
            context.wake_at(tick.clocks.wall + LOOK_EVERY_MS);
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(self);
    }

    fn restored(&mut self, _: &Clocks) {
        if let Some(mut link) = self.link.as_ref().map(|link| link.lock()) {
            link.is_restored = true;
            link.wake();
        }
    }
}

impl State for Keeper {
    fn restores(&self, entry: &Entry<'_>, _: ThreadId) -> bool {
        self.link.as_ref().is_some_and(|link| link.lock().backlog.owns(entry.key))
    }

    fn load(&mut self, entry: Entry<'_>) {
        if let Some(mut link) = self.link.as_ref().map(|link| link.lock()) {
            link.is_damaged |= link.backlog.load(entry.key, entry.value).is_none();
        }
    }

    fn save(&mut self, changes: &mut Changes, _: ThreadId) {
        let Some(link) = &self.link else { return };
        link.lock().backlog.save(|key, value| match value {
            Some(value) => changes.put(0, GROUP, key, value),
            None => changes.delete(0, GROUP, key),
        });
    }

    fn bytes(&self) -> usize {
        self.link.as_ref().map_or(0, |link| link.lock().backlog.open_tuples() * size_of::<Values>())
    }
}

#[derive(Clone)]
struct ConnectorSpout {
    link: Shared,
    fields: Vec<String>,
    is_bounded: bool,
    attempts: u32,
    retry_delay: Duration,
}

impl Spout for ConnectorSpout {
    type Id = Attempt;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(&self.fields);
        (declarer.is_bounded, declarer.is_connector) = (self.is_bounded, true);
    }

    fn open(&mut self, context: &Context) -> Result {
        let link = &mut *self.link.lock();
        if !link.is_in_graph {
            return Err(Error::new("a connector does not run in local mode").hint("use Local::with_fed_spouts").into());
        }
        // The verdicts on the old instance's tuples would never come. The checkpoint still has them.
        if link.wakers.insert(context.task(), context.waker()).is_some() {
            let errors = context.shared.troubles[context.slot().component].errors();
            fail_job(context, errors.last().map_or("it cannot emit", String::as_str).into());
        }
        Ok(())
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<Attempt>) -> Result {
        let (now, mut link) = (out.context().shared.clock.now(), self.link.lock());
        if link.is_damaged {
            return Err("the checkpoint's unacked tuples cannot be read".into());
        }
        let fresh_chunks = link.backlog.fresh_chunks();
        let next = if link.is_restored { link.backlog.next(now) } else { Next::At(Duration::MAX) };
        if link.backlog.fresh_chunks() < fresh_chunks {
            link.let_read();
        }
        let has_ended = link.total == Some(link.received) && link.backlog.fresh_chunks() == 0;
        drop(link);
        match next {
            Next::Tuple(values, attempt) => _ = out.emit(values, Some(attempt))?,
            Next::At(due) => out.pause(due - now),
            Next::Nothing if has_ended => out.finish(),
            Next::Nothing => out.pause(Duration::MAX),
        }
        Ok(())
    }

    fn ack(&mut self, attempt: Attempt, _: &mut SpoutCollector<Attempt>) -> Result {
        let link = &mut *self.link.lock();
        if link.backlog.ack(attempt) {
            link.wake();
        }
        Ok(())
    }

    fn fail(&mut self, attempt: Attempt, out: &mut SpoutCollector<Attempt>) -> Result {
        self.link.lock().backlog.fail(attempt, out.context().shared.clock.now(), self.attempts, self.retry_delay);
        out.context().wake_after(Duration::ZERO);
        Ok(())
    }
}
