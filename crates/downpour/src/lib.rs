//! Stream processing with exact results after any crash.
//!
//! Build a job with [`stream`], for typed micro-batches as in Trident and Spark Streaming, or with [`topology`], for Storm's
//! spouts and bolts. A program hands its job to [`launch`], and so takes the options of `downpour run`.
//! With a [`Submitter`] instead, it sends itself to a cluster.
//!
//! To give scripts functions, operators, SerDes, sources or sinks of your own, add them to a [`Registry`] and hand it
//! to [`command_line`]. Your program is then the whole `downpour` command, with your code in it.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     let registry = downpour::Registry::default();
//!     downpour::command_line(&registry)
//! }
//! ```
//!
//! To run a job inside a program that does other things, [`cql::compile`] a script and give its graph to
//! [`Job::start`]. [`gateway::Gateway`] puts the job's [`JobHandle`] on HTTP.

mod cli;

pub use arrow_array;
pub use clap;
pub use cli::{RunOptions, Submitter, UserCode, command_line, launch, launch_with};
pub use downpour_connectors as connectors;
#[cfg(feature = "cql")]
pub use downpour_cql as cql;
#[cfg(feature = "cql")]
pub use downpour_cql::{Registry, RowOperator, StreamInfo, Value};
#[cfg(feature = "cql")]
pub use downpour_cql_expr::{RowErrors, ScalarFunction};
pub use downpour_engine as engine;
pub use downpour_engine::{Error, Graph, Job, JobHandle};
pub use downpour_formats as formats;
pub use downpour_gateway as gateway;
pub use downpour_stream as stream;
pub use downpour_topology as topology;
