//! Storm's model: spouts, bolts, groupings, acking and Flux.
//!
//! ```
//! use downpour_topology::*;
//!
//! struct Lines(Vec<&'static str>);
//!
//! impl Spout for Lines {
//!     type Id = &'static str;
//!
//!     fn declare(&self, declarer: &mut Declarer) {
//!         declarer.fields(["line"]).bounded();
//!     }
//!
//!     fn next_tuple(&mut self, out: &mut SpoutCollector<Self::Id>) -> Result {
//!         match self.0.pop() {
//!             Some(line) => _ = out.emit(values![line], Some(line))?,
//!             None => out.finish(),
//!         }
//!         Ok(())
//!     }
//!
//!     fn fail(&mut self, line: Self::Id, _: &mut SpoutCollector<Self::Id>) -> Result {
//!         self.0.push(line);
//!         Ok(())
//!     }
//! }
//!
//! struct Split;
//!
//! impl BasicBolt for Split {
//!     fn declare(&self, declarer: &mut Declarer) {
//!         declarer.fields(["word"]);
//!     }
//!
//!     fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
//!         for word in input.get::<&str>("line")?.split(' ') {
//!             out.emit(values![word])?;
//!         }
//!         Ok(())
//!     }
//! }
//!
//! let mut builder = TopologyBuilder::new();
//! builder.spout("lines", || Lines(vec!["heavy rain"]));
//! builder.basic_bolt("split", || Split).parallelism(4).shuffle_grouping("lines");
//!
//! let mut local = Local::new(builder.build("words", Config::new())?)?;
//! local.finish()?;
//! assert_eq!(local.emitted("split"), [values!["heavy"], values!["rain"]]);
//! # Ok::<(), Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Write components | [`Spout`], [`BasicBolt`], [`Bolt`], [`WindowedBolt`], [`StatefulBolt`] |
//! | Wire them | [`TopologyBuilder`], [`Grouping`], [`Config`] |
//! | Answer calls | [`LinearDrpcBuilder`], [`DrpcSpout`] |
//! | Use connectors, other languages or YAML | [`connect`], [`shell`], [`flux`] |
//! | Run or test them | [`Topology`], [`Local`] |
//!
//! Storm's names are aliases in this documentation's search.

mod builder;
mod collector;
mod component;
mod config;
pub mod connect;
mod context;
mod drpc;
pub mod flux;
mod grouping;
mod hook;
mod json;
mod local;
mod plan;
mod runtime;
pub mod shell;
mod state;
mod topology;
mod tuple;
mod value;
mod window;

pub use builder::{BoltDeclarer, ComponentDeclarer, SpoutDeclarer, StreamId, TopologyBuilder};
pub use collector::{BasicCollector, Collector, SpoutCollector};
pub use component::{BasicBolt, Bolt, Declarer, Error, Failed, Load, Result, Spout};
pub use config::Config;
pub use context::Context;
pub use drpc::{BatchBolt, DrpcSpout, LinearBoltDeclarer, LinearDrpcBuilder, ReturnResults};
pub use grouping::{CustomGrouping, Grouping};
pub use hook::{WorkerContext, WorkerHook};
pub use local::Local;
pub use plan::{Component, Input};
pub use state::{KeyValueState, StatefulBolt};
pub use topology::{Stats, Topology, TopologyHandle};
pub use tuple::{DEFAULT_STREAM, Field, Stream, TaskId, Tuple};
pub use value::{FromValue, Text, Value, Values};
pub use window::{Extent, TupleWindow, Window, WindowedBolt};
