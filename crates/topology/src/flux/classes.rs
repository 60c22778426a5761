//! Rust code under the names that Flux files give in `className`.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_engine::Result;

use super::Object;
use crate::{BoltDeclarer, Config, Grouping, SpoutDeclarer, TopologyBuilder, WorkerHook};

type AddSpout = dyn for<'a> Fn(&Object, &'a mut TopologyBuilder, &str) -> Result<SpoutDeclarer<'a>> + Send + Sync;
type AddBolt = dyn for<'a> Fn(&Object, &'a mut TopologyBuilder, &str) -> Result<BoltDeclarer<'a>> + Send + Sync;
type MakeGrouping = dyn Fn(&Object) -> Result<Grouping> + Send + Sync;
type AddHook = dyn Fn(&Object, &mut TopologyBuilder) -> Result<()> + Send + Sync;
type MakeTopology = dyn Fn(&Object, &Config) -> Result<TopologyBuilder> + Send + Sync;

/// The user's classes, which win over the built-in ones. Each is a function that reads the [`Object`]'s arguments and
/// methods. Any that it leaves unread are refused.
///
/// ```
/// # use downpour_topology::{*, flux::Classes};
/// # struct Split(String);
/// # impl BasicBolt for Split { fn execute(&mut self, _: &Tuple, _: &mut BasicCollector) -> Result { Ok(()) } }
/// let mut classes = Classes::default();
/// classes.bolt("com.example.Split", |object, builder, id| {
///     let separator: String = object.arguments().get(0)?;
///     Ok(builder.basic_bolt(id, move || Split(separator.clone())))
/// });
/// ```
#[derive(Clone, Default)]
pub struct Classes {
    pub(super) spouts: BTreeMap<String, Arc<AddSpout>>,
    pub(super) bolts: BTreeMap<String, Arc<AddBolt>>,
    pub(super) groupings: BTreeMap<String, Arc<MakeGrouping>>,
    pub(super) worker_hooks: BTreeMap<String, Arc<AddHook>>,
    pub(super) topologies: BTreeMap<String, Arc<MakeTopology>>,
}

impl Classes {
    /// For `spouts`. `add` adds one spout under the id that it is given.
    pub fn spout(
        &mut self,
        class_name: &str,
        add: impl for<'a> Fn(&Object, &'a mut TopologyBuilder, &str) -> Result<SpoutDeclarer<'a>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.spouts.insert(class_name.into(), Arc::new(add));
        self
    }

    /// For `bolts`. `add` adds one bolt, of any kind, under the id that it is given.
    pub fn bolt(
        &mut self,
        class_name: &str,
        add: impl for<'a> Fn(&Object, &'a mut TopologyBuilder, &str) -> Result<BoltDeclarer<'a>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.bolts.insert(class_name.into(), Arc::new(add));
        self
    }

    /// For a grouping's `customClass`.
    pub fn grouping(
        &mut self,
        class_name: &str,
        make: impl Fn(&Object) -> Result<Grouping> + Send + Sync + 'static,
    ) -> &mut Self {
        self.groupings.insert(class_name.into(), Arc::new(make));
        self
    }

    /// For `workerHooks`.
    pub fn worker_hook<H: WorkerHook>(
        &mut self,
        class_name: &str,
        make: impl Fn(&Object) -> Result<H> + Send + Sync + 'static,
    ) -> &mut Self {
        let add = move |object: &Object, builder: &mut TopologyBuilder| make(object).map(|it| builder.worker_hook(it));
        self.worker_hooks.insert(class_name.into(), Arc::new(add));
        self
    }

    /// For `topologySource`. `make` is also given the file's `config`.
    pub fn topology(
        &mut self,
        class_name: &str,
        make: impl Fn(&Object, &Config) -> Result<TopologyBuilder> + Send + Sync + 'static,
    ) -> &mut Self {
        self.topologies.insert(class_name.into(), Arc::new(make));
        self
    }
}
