//! Tests of `downpour-gateway`.
