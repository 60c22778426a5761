//! Tests of `downpour-formats`.

mod binary;
mod csv;
mod harness;
mod json;
mod messages;
mod properties;
mod random;
#[path = "../../src/serdes/scan.rs"]
mod scan;
mod splitting;
mod values;
#[path = "../../src/decode/window.rs"]
mod window;
mod writing;
