//! Tests of `downpour-cql-expr`.

mod aggregates;
mod cases;
mod harness;
mod laws;
mod manual;
mod random;
mod trees;
mod user;
