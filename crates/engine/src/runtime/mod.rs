//! Runs a graph in one worker.
//!
//! ```text
//! source threads ─▶ intake ─▶ Timely threads (driver, dataflow) ─▶ sink threads
//!        └─▶ input log            │ state, dead letters, positions      │ prepared output
//!                                 └────────────▶ checkpointer ◀─────────┘
//! ```
//!
//! The intake divides input into epochs and writes a report on each. Reports travel to every thread of every worker as
//! mail, and the timeline merges them into the same ticks everywhere. No Timely thread does I/O, except on its own
//! [`crate::state::ColdStore`] once state has outgrown a memory limit.

mod checkpointer;
pub mod dataflow;
mod driver;
pub mod erased;
mod governor;
mod input_log;
mod intake;
mod link;
mod network;
mod pace;
mod partitions;
mod progress;
mod runner;
mod side_thread;
mod sink_thread;
mod start;
mod timeline;
mod worker;

pub use erased::Packet;
pub use partitions::PartitionId;
pub use start::{Running, start};
pub use worker::{Mail, Worker};
