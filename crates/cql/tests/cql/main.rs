//! Tests of `downpour-cql`.
