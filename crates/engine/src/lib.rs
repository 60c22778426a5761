//! Runs a dataflow graph: epochs, watermarks, keyed state, checkpoints and queries.
//!
//! A [`Graph`] joins [`Source`]s, [`Operator`]s and [`Sink`]s; [`Job::start`] runs it on Timely Dataflow. Input is
//! divided into numbered epochs. A *cut* is everything up to one epoch and nothing after: checkpoints and queries
//! are both cuts, so they see state, source positions and output that agree with each other.
//!
//! | Layer | Modules |
//! |---|---|
//! | Contracts | [`graph`], [`source`], [`mail`], [`operator`], [`call`], [`sink`], [`query`] |
//! | What survives a crash | [`state`], [`checkpoint`], [`dead_letter`] |
//! | Running | [`job`], [`metrics`], [`sample`], and the private `runtime`, the only module that names Timely |

pub mod call;
pub mod checkpoint;
pub mod dead_letter;
mod error;
pub mod graph;
pub mod job;
pub mod mail;
mod memory;
pub mod metrics;
pub mod operator;
pub mod query;
mod runtime;
pub mod sample;
pub mod sink;
pub mod source;
pub mod state;
pub mod time;

pub use call::Call;
pub use dead_letter::DeadLetter;
pub use error::{Error, Result};
pub use graph::{Data, Graph, Guarantee, Routed, Stream};
pub use job::{Job, JobHandle, Options};
pub use memory::{Memory, allow_huge_pages};
pub use operator::{Context, Operator};
pub use sink::Sink;
pub use source::Source;
