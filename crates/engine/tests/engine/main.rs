//! Tests of `downpour-engine`.

mod clocks;
mod edits;
mod faults;
mod flow;
mod format;
mod jobs;
mod protocol;
mod recovery;
mod state;
mod steps;
mod support;
mod workers;
