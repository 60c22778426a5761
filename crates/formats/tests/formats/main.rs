//! Tests of `downpour-formats`.

mod binary;
mod csv;
mod harness;
mod json;
mod properties;
mod random;
mod splitting;
mod values;
mod writing;
