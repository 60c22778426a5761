//! Apache Kafka, through librdkafka.

mod client;
mod framing;
mod group;
mod input;
mod offsets;
mod output;
mod producer;
mod queue;
mod reader;
mod survey;

pub(crate) use input::KafkaInput;
pub(crate) use output::output;
