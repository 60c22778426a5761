//! Tests of `downpour-connectors`.
