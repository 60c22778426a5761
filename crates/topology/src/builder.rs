//! Wires spouts and bolts together.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::{Error, Graph, Result};

use crate::component::Basic;
use crate::config::{PENDING_MAX, TASKS, TICK};
use crate::plan::Plan;
use crate::runtime::bolt_task::BoltTask;
use crate::runtime::spout_task::SpoutTask;
use crate::runtime::{Shared, Task, stored};
use crate::state::Stateful;
use crate::window::Windowed;
use crate::{
    BasicBolt, Bolt, Config, Context, CustomGrouping, DEFAULT_STREAM, Declarer, Grouping, Spout, StatefulBolt,
    Topology, Window, WindowedBolt, WorkerHook,
};

pub(crate) type MakeTask = Arc<dyn Fn(Context) -> Box<dyn Task> + Send + Sync>;
pub(crate) type Extension = Box<dyn FnOnce(&mut Graph, &Arc<Shared>) -> Result<()> + Send>;

/// A component as the builder has it, before anything is checked.
pub(crate) struct Draft {
    pub id: String,
    pub is_spout: bool,
    pub is_stateful: bool,
    pub window: Option<Window>,
    pub declared: Declarer,
    pub parallelism: usize,
    pub inputs: Vec<(StreamId, Grouping)>,
    pub make_task: MakeTask,
}

/// Describes a topology. Each component is given as a function that makes an instance, such as `Split::default` or
/// `move || Reader::new(&path)`; it is called for each task, and again whenever a task restarts.
#[derive(Default)]
pub struct TopologyBuilder {
    pub(crate) drafts: Vec<Draft>,
    pub(crate) extensions: Vec<Extension>,
    hooks: Vec<Box<dyn WorkerHook>>,
}

impl TopologyBuilder {
    /// An empty topology.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a spout.
    #[doc(alias = "setSpout")]
    pub fn spout<S: Spout>(&mut self, id: &str, make: impl Fn() -> S + Send + Sync + 'static) -> SpoutDeclarer<'_> {
        let (mut declared, make) = (Declarer::default(), Arc::new(make));
        make().declare(&mut declared);
        self.add(id, true, declared, Arc::new(move |context| Box::new(SpoutTask::new(context, make.clone()))))
    }

    /// Adds a bolt that anchors and acks by hand.
    #[doc(alias = "setBolt")]
    pub fn bolt<B: Bolt>(&mut self, id: &str, make: impl Fn() -> B + Send + Sync + 'static) -> BoltDeclarer<'_> {
        let (mut declared, make) = (Declarer::default(), Arc::new(make));
        make().declare(&mut declared);
        self.add(id, false, declared, Arc::new(move |context| Box::new(BoltTask::new(context, make.clone()))))
    }

    /// Adds a bolt that anchors and acks by itself.
    pub fn basic_bolt<B: BasicBolt>(
        &mut self,
        id: &str,
        make: impl Fn() -> B + Send + Sync + 'static,
    ) -> BoltDeclarer<'_> {
        self.bolt(id, move || Basic(make()))
    }

    /// Adds a bolt that is called for each window of its input.
    pub fn windowed_bolt<B: WindowedBolt>(
        &mut self,
        id: &str,
        window: Window,
        make: impl Fn() -> B + Send + Sync + 'static,
    ) -> BoltDeclarer<'_> {
        let shape = window.clone();
        let declarer = self.bolt(id, move || Windowed::new(shape.clone(), make()));
        declarer.draft.window = Some(window);
        declarer
    }

    /// Adds a bolt whose state is kept in the job's checkpoints, under `id`.
    pub fn stateful_bolt<B: StatefulBolt>(
        &mut self,
        id: &str,
        make: impl Fn() -> B + Send + Sync + 'static,
    ) -> BoltDeclarer<'_> {
        let declarer = self.bolt(id, move || Stateful::new(make()));
        declarer.draft.is_stateful = true;
        declarer.draft.declared.graph_node = Some(stored::node_name(id));
        declarer
    }

    /// Adds code that runs once in each worker. Hooks start in the order of their adding.
    #[doc(alias = "addWorkerHook")]
    pub fn worker_hook(&mut self, hook: impl WorkerHook) {
        self.hooks.push(Box::new(hook));
    }

    /// Changes the [parallelism](ComponentDeclarer::parallelism) of a component that has been added.
    pub fn set_parallelism(&mut self, id: &str, hint: usize) -> Result<()> {
        let Some(draft) = self.drafts.iter_mut().find(|draft| draft.id == id) else {
            let known: Vec<_> = self.drafts.iter().map(|draft| &draft.id).collect();
            return Err(
                Error::new(format!("there is no component \"{id}\"")).hint(format!("the components are {known:?}"))
            );
        };
        draft.parallelism = hint;
        Ok(())
    }

    /// Has `extend` add nodes of its own to the graph that the topology becomes, for components that use the engine's
    /// sources and sinks. [`Local`](crate::Local) mode has no graph, and does not call it.
    pub fn extend_graph(&mut self, extend: impl FnOnce(&mut Graph) -> Result<()> + Send + 'static) {
        self.extensions.push(Box::new(|graph, _| extend(graph)));
    }

    /// Checks the whole topology. Nothing is opened or started.
    #[doc(alias = "createTopology")]
    pub fn build(self, name: &str, config: Config) -> Result<Topology> {
        Ok(Topology::new(Shared::new(Plan::new(name, config, self.drafts)?, self.hooks), self.extensions))
    }

    fn add<K>(
        &mut self,
        id: &str,
        is_spout: bool,
        declared: Declarer,
        make_task: MakeTask,
    ) -> ComponentDeclarer<'_, K> {
        let (id, inputs) = (id.into(), Vec::new());
        self.drafts.push(Draft {
            id,
            is_spout,
            is_stateful: false,
            window: None,
            declared,
            parallelism: 1,
            inputs,
            make_task,
        });
        ComponentDeclarer { draft: self.drafts.last_mut().expect("just pushed"), kind: PhantomData }
    }
}

/// A stream to subscribe to: `"component"` for its default stream, or `("component", "stream")`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamId {
    pub(crate) component: String,
    pub(crate) stream: String,
}

impl From<&str> for StreamId {
    fn from(component: &str) -> Self {
        (component, DEFAULT_STREAM).into()
    }
}

impl From<(&str, &str)> for StreamId {
    fn from((component, stream): (&str, &str)) -> Self {
        Self { component: component.into(), stream: stream.into() }
    }
}

/// Sets up a component that has just been added.
pub struct ComponentDeclarer<'a, Kind> {
    pub(crate) draft: &'a mut Draft,
    kind: PhantomData<Kind>,
}

pub enum OfSpout {}
pub enum OfBolt {}

/// Sets up a spout that has just been added.
pub type SpoutDeclarer<'a> = ComponentDeclarer<'a, OfSpout>;
/// Sets up a bolt that has just been added. A later subscription to a stream replaces an earlier one.
#[doc(alias = "InputDeclarer")]
pub type BoltDeclarer<'a> = ComponentDeclarer<'a, OfBolt>;

impl<Kind> ComponentDeclarer<'_, Kind> {
    /// How many tasks it has, unless [`tasks`](Self::tasks) says otherwise. The default is 1.
    #[doc(alias = "parallelismHint")]
    pub fn parallelism(self, hint: usize) -> Self {
        self.draft.parallelism = hint;
        self
    }

    /// How many tasks it has. All of them can run at once.
    #[doc(alias = "setNumTasks")]
    pub fn tasks(self, count: usize) -> Self {
        self.set(TASKS, count)
    }

    /// Gives it a setting of its own.
    #[doc(alias = "addConfiguration")]
    pub fn set(self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.draft.declared.config.set(key, value);
        self
    }
}

impl SpoutDeclarer<'_> {
    /// Withholds `next_tuple` from a task while this many of its tuples await their verdict.
    #[doc(alias = "setMaxSpoutPending")]
    pub fn max_pending(self, count: usize) -> Self {
        self.set(PENDING_MAX, count)
    }
}

impl BoltDeclarer<'_> {
    /// Sends each task a [tick](crate::Tuple::is_tick) at this interval.
    pub fn tick_every(self, interval: Duration) -> Self {
        self.set(TICK, interval.as_secs_f64())
    }

    /// Subscribes to a stream.
    pub fn grouping(self, from: impl Into<StreamId>, grouping: Grouping) -> Self {
        let from = from.into();
        self.draft.inputs.retain(|(earlier, _)| *earlier != from);
        self.draft.inputs.push((from, grouping));
        self
    }

    /// Subscribes with [`Grouping::Shuffle`].
    #[doc(alias = "shuffleGrouping")]
    pub fn shuffle_grouping(self, from: impl Into<StreamId>) -> Self {
        self.grouping(from, Grouping::Shuffle)
    }

    /// Subscribes with [`Grouping::LocalOrShuffle`].
    #[doc(alias = "localOrShuffleGrouping")]
    pub fn local_or_shuffle_grouping(self, from: impl Into<StreamId>) -> Self {
        self.grouping(from, Grouping::LocalOrShuffle)
    }

    /// Subscribes with [`Grouping::None`].
    #[doc(alias = "noneGrouping")]
    pub fn none_grouping(self, from: impl Into<StreamId>) -> Self {
        self.grouping(from, Grouping::None)
    }

    /// Subscribes with [`Grouping::Fields`].
    #[doc(alias = "fieldsGrouping")]
    pub fn fields_grouping(self, from: impl Into<StreamId>, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.grouping(from, Grouping::Fields(fields.into_iter().map(Into::into).collect()))
    }

    /// Subscribes with [`Grouping::PartialKey`].
    #[doc(alias = "partialKeyGrouping")]
    pub fn partial_key_grouping(
        self,
        from: impl Into<StreamId>,
        fields: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        self.grouping(from, Grouping::PartialKey(fields.into_iter().map(Into::into).collect()))
    }

    /// Subscribes with [`Grouping::All`].
    #[doc(alias = "allGrouping")]
    pub fn all_grouping(self, from: impl Into<StreamId>) -> Self {
        self.grouping(from, Grouping::All)
    }

    /// Subscribes with [`Grouping::Global`].
    #[doc(alias = "globalGrouping")]
    pub fn global_grouping(self, from: impl Into<StreamId>) -> Self {
        self.grouping(from, Grouping::Global)
    }

    /// Subscribes with [`Grouping::Direct`].
    #[doc(alias = "directGrouping")]
    pub fn direct_grouping(self, from: impl Into<StreamId>) -> Self {
        self.grouping(from, Grouping::Direct)
    }

    /// Subscribes with a grouping of your own.
    #[doc(alias = "customGrouping")]
    pub fn custom_grouping<G: CustomGrouping>(
        self,
        from: impl Into<StreamId>,
        make: impl Fn() -> G + Send + Sync + 'static,
    ) -> Self {
        self.grouping(from, Grouping::Custom(Arc::new(move || Box::new(make()))))
    }
}
