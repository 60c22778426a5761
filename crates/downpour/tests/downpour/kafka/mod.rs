//! Jobs against Apache Kafka, fed and checked by its own Java clients.

mod avro;
pub mod broker;
mod input;
pub mod kills;
mod output;
mod refusals;
mod rejected;
mod tables;
