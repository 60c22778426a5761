//! Tests of `downpour-cql-expr`.
