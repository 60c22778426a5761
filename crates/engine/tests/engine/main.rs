//! Tests of `downpour-engine`.

mod clocks;
mod corrections;
mod edits;
mod faults;
mod flow;
mod format;
mod jobs;
mod patches;
mod protocol;
mod recovery;
mod state;
mod status;
mod steps;
mod support;
mod workers;
