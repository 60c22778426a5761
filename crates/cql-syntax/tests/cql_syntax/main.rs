//! Tests of `downpour-cql-syntax`.
