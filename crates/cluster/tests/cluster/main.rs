//! The cluster's decisions and formats, without processes. Whole clusters are tested through the binary.

mod artifacts;
mod formats;
mod leaders;
mod logs;
mod plans;
mod restarts;
mod simulation;
mod supervisors;
mod world;
