//! Tests of `downpour-engine`.
