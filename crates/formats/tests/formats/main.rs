//! Tests of `downpour-formats`.
