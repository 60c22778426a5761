//! Jobs against Apache Kafka, fed and checked by its own Java clients.

mod avro;
pub mod broker;
mod faults;
mod input;
pub mod kills;
mod output;
mod proxy;
mod refusals;
mod rejected;
mod tables;
