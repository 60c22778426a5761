//! Tests of `downpour-engine`.

mod jobs;
mod support;
