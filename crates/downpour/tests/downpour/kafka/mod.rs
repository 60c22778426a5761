//! Jobs against Apache Kafka, fed and checked by its own Java clients.

mod broker;
mod input;
mod kills;
mod output;
mod refusals;
