//! Nimbus and supervisors: their decisions, driven without processes, and whole clusters through the real binary.

mod changes;
mod failures;
pub mod support;
mod tally;
mod topologies;
