//! Tests of `downpour-formats`.

#[cfg(feature = "avro")]
mod avro;
mod binary;
mod changes;
mod csv;
mod harness;
mod json;
mod messages;
#[cfg(feature = "parquet")]
mod parquet;
mod properties;
mod random;
#[path = "../../src/serdes/scan.rs"]
mod scan;
mod splitting;
mod values;
#[path = "../../src/decode/window.rs"]
mod window;
mod writing;
