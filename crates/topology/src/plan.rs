//! A topology once it has been checked: its components, their tasks and their subscriptions.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use downpour_engine::{Error, Result};

use crate::builder::{Draft, MakeTask};
use crate::config::{
    ACKERS, CALL_TIMEOUT, DEBUG, DRAIN_TIMEOUT, EVEN_SHUFFLE, NAME, PENDING_MAX, TASKS, TASKS_MAX, TICK, TIMEOUT,
    TIMEOUTS, WORKERS,
};
use crate::{Config, Grouping, Stream, StreamId, TaskId};

/// The most tasks in a topology. Each has an outbox for every other.
const TASK_COUNT_MAX: usize = 1024;
/// Spouts do their own ackers' work, but those still take up task ids, so that ids are the same as in Storm.
const ACKER: &str = "__acker";

/// A spout or bolt of a topology.
pub struct Component {
    id: String,
    tasks: Range<TaskId>,
    streams: Vec<&'static Stream>,
    inputs: Vec<Input>,
    config: Config,
    is_spout: bool,
    pub(crate) is_stateful: bool,
    pub(crate) is_bounded: bool,
    pub(crate) is_connector: bool,
    pub(crate) graph_node: Option<String>,
    pub(crate) is_debugged: bool,
    pub(crate) pending_max: Option<usize>,
    pub(crate) function: Option<String>,
    pub(crate) tick: Option<Duration>,
    pub(crate) make_task: MakeTask,
}

/// A bolt's subscription.
pub struct Input {
    stream: &'static Stream,
    grouping: Grouping,
}

impl Component {
    /// Its name.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether it is a spout.
    pub fn is_spout(&self) -> bool {
        self.is_spout
    }

    /// Its tasks.
    pub fn tasks(&self) -> Range<TaskId> {
        self.tasks.clone()
    }

    /// What it emits.
    pub fn streams(&self) -> &[&'static Stream] {
        &self.streams
    }

    /// What it subscribes to.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The defaults, the topology's settings and its own. Later ones win.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// As errors name it.
    pub(crate) fn title(&self) -> String {
        title(self.is_spout, &self.id)
    }
}

fn title(is_spout: bool, id: &str) -> String {
    format!("{} \"{id}\"", if is_spout { "spout" } else { "bolt" })
}

impl Input {
    /// The stream subscribed to.
    pub fn stream(&self) -> &'static Stream {
        self.stream
    }

    /// How it is divided among the bolt's tasks.
    pub fn grouping(&self) -> &Grouping {
        &self.grouping
    }
}

pub(crate) struct Plan {
    pub name: String,
    pub config: Config,
    /// Sorted by id.
    pub components: Vec<Component>,
    /// How many it asks a cluster for.
    pub workers: Option<usize>,
    pub is_acking: bool,
    pub heeds_load: bool,
    pub timeout: Option<Duration>,
    pub call_timeout: Duration,
    /// How long tuples in flight have after a stop.
    pub drain_time: Duration,
    /// For each component, those from which tuples can reach it.
    pub upstream: Vec<BTreeSet<usize>>,
}

impl Plan {
    pub fn new(name: &str, config: Config, mut drafts: Vec<Draft>) -> Result<Self> {
        if name.trim().is_empty() || name.contains(['/', '.', ':', '\\']) {
            return Err(
                Error::new(format!("a topology cannot be named \"{name}\"")).hint("give it a name without / . : or \\")
            );
        }
        drafts.sort_by(|a, b| a.id.cmp(&b.id));
        if let Some(pair) = drafts.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(Error::new(format!("two components are named \"{}\"", pair[0].id)));
        }
        if !drafts.iter().any(|draft| draft.is_spout) {
            return Err(Error::new(format!("the topology \"{name}\" has no spout")));
        }
        let config = Config::defaults().overlaid(&config).with(NAME, name);
        let workers = config.count(WORKERS, 1)?;
        let ackers = config.count(ACKERS, 0)?.or(workers).unwrap_or(1).min(TASK_COUNT_MAX);
        let has_timeouts = config.flag(TIMEOUTS)? && ackers > 0;
        let timeout = config.seconds(TIMEOUT)?.filter(|_| has_timeouts);

        let (mut components, mut task_count) = (Vec::new(), 0);
        for draft in &drafts {
            let skipped = if draft.id.as_str() > ACKER { ackers } else { 0 };
            let component = check(draft, &config, task_count, skipped);
            let component = component.map_err(|error| error.within(title(draft.is_spout, &draft.id)))?;
            task_count += component.tasks.len();
            components.push(component);
        }
        for (index, draft) in drafts.into_iter().enumerate() {
            let inputs = draft.inputs.into_iter().map(|(from, grouping)| subscribe(&components, &from, grouping));
            let inputs = inputs.collect::<Result<_>>().map_err(|error| error.within(components[index].title()))?;
            let bolt = &mut components[index];
            bolt.inputs = inputs;
            let checked = draft.window.map_or(Ok(()), |window| window.check(bolt, timeout));
            checked.map_err(|error| error.within(bolt.title()))?;
        }
        let mut plan = Self {
            name: name.into(),
            components,
            workers,
            is_acking: ackers > 0,
            heeds_load: !config.flag(EVEN_SHUFFLE)?,
            timeout,
            call_timeout: config.seconds(CALL_TIMEOUT)?.unwrap_or(Duration::from_secs(600)),
            drain_time: config.seconds(DRAIN_TIMEOUT)?.unwrap_or(Duration::from_millis(600)),
            upstream: Vec::new(),
            config,
        };
        plan.upstream = (0..plan.components.len()).map(|index| plan.find_upstream(index)).collect();
        Ok(plan)
    }

    /// How long after a stop the tasks must have made their last calls.
    pub fn stop_time(&self) -> Duration {
        self.drain_time + (self.drain_time / 2).max(Duration::from_millis(300))
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.components.binary_search_by(|component| component.id().cmp(id)).ok()
    }

    pub fn find(&self, id: &str) -> Option<&Component> {
        self.position(id).map(|index| &self.components[index])
    }

    /// The components that one subscribes to.
    pub fn senders(&self, index: usize) -> impl Iterator<Item = usize> {
        self.components[index].inputs.iter().filter_map(|input| self.position(input.stream.component()))
    }

    pub fn share_a_cycle(&self, a: usize, b: usize) -> bool {
        self.upstream[a].contains(&b) && self.upstream[b].contains(&a)
    }

    /// Each component after those that send to it, as far as cycles allow.
    pub fn upstream_first(&self) -> impl DoubleEndedIterator<Item = &Component> {
        let mut order: Vec<usize> = (0..self.components.len()).collect();
        order.sort_by_key(|&index| self.upstream[index].iter().filter(|&&other| other != index).count());
        order.into_iter().map(|index| &self.components[index])
    }

    /// One more than the highest task id.
    pub fn task_end(&self) -> TaskId {
        self.components.last().map_or(0, |component| component.tasks.end)
    }

    fn find_upstream(&self, index: usize) -> BTreeSet<usize> {
        let (mut found, mut open) = (BTreeSet::new(), vec![index]);
        while let Some(next) = open.pop() {
            open.extend(self.senders(next).filter(|&sender| found.insert(sender)));
        }
        found
    }
}

fn check_id(kind: &str, id: &str) -> Result<()> {
    if id.is_empty() || id.starts_with("__") {
        return Err(
            Error::new(format!("a {kind} cannot be named \"{id}\"")).hint("names that begin with __ are reserved")
        );
    }
    Ok(())
}

fn check(draft: &Draft, topology: &Config, tasks_before: usize, skipped_ids: usize) -> Result<Component> {
    check_id("component", &draft.id)?;
    let mut streams: Vec<&Stream> = Vec::new();
    for (id, fields) in &draft.declared.streams {
        check_id("stream", id)?;
        if streams.iter().any(|stream| stream.id() == id) {
            return Err(Error::new(format!("the stream \"{id}\" is declared twice")));
        }
        let mut seen = BTreeSet::new();
        if let Some(field) = fields.iter().find(|&field| !seen.insert(field)) {
            return Err(Error::new(format!("the stream \"{id}\" has two fields named \"{field}\"")));
        }
        streams.push(Stream::intern(&draft.id, id, fields.clone()));
    }
    if draft.parallelism == 0 {
        return Err(Error::new("the parallelism must be at least 1"));
    }
    let config = topology.clone().overlaid(&draft.declared.config);
    let count = config.count(TASKS, 1)?.unwrap_or(draft.parallelism);
    let count = count.min(config.count(TASKS_MAX, 1)?.unwrap_or(usize::MAX));
    if count > TASK_COUNT_MAX - tasks_before {
        return Err(Error::new(format!("its {count} tasks bring the topology over the limit of {TASK_COUNT_MAX}"))
            .hint(format!("lower the parallelism, or set {TASKS_MAX}")));
    }
    let first = (1 + tasks_before + skipped_ids) as TaskId;
    Ok(Component {
        id: draft.id.clone(),
        tasks: first..first + count as TaskId,
        streams,
        inputs: Vec::new(),
        is_spout: draft.is_spout,
        is_stateful: draft.is_stateful,
        is_bounded: draft.declared.is_bounded,
        is_connector: draft.declared.is_connector,
        graph_node: draft.declared.graph_node.clone(),
        is_debugged: config.flag(DEBUG)?,
        pending_max: config.count(PENDING_MAX, 1)?,
        function: draft.declared.function.clone(),
        tick: config.seconds(TICK)?,
        make_task: draft.make_task.clone(),
        config,
    })
}

fn subscribe(components: &[Component], from: &StreamId, grouping: Grouping) -> Result<Input> {
    let StreamId { component, stream } = from;
    let source = components.iter().find(|known| known.id == *component).ok_or_else(|| {
        let known: Vec<_> = components.iter().map(Component::id).collect();
        Error::new(format!("it subscribes to \"{component}\", which is not a component"))
            .hint(format!("the components are {known:?}"))
    })?;
    let stream = *source.streams.iter().find(|known| known.id() == stream).ok_or_else(|| {
        let known: Vec<_> = source.streams.iter().map(|stream| stream.id()).collect();
        Error::new(format!("it subscribes to the stream \"{stream}\", which \"{component}\" does not declare"))
            .hint(format!("the streams of \"{component}\" are {known:?}"))
    })?;
    if let Grouping::Fields(key) | Grouping::PartialKey(key) = &grouping
        && let Some(field) = key.iter().find(|field| !stream.fields().contains(field))
    {
        return Err(Error::new(format!("it groups by the field \"{field}\", which \"{component}\" does not emit"))
            .hint(format!("the fields of its stream \"{}\" are {:?}", stream.id(), stream.fields())));
    }
    Ok(Input { stream, grouping })
}
