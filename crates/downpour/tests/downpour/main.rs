//! Tests of `downpour`.
