//! Apache Kafka, through librdkafka.

mod batch;
mod client;
mod cursor;
mod framing;
mod group;
mod input;
mod limits;
mod offsets;
mod output;
mod parcel;
mod producer;
mod queue;
mod reader;
#[cfg_attr(not(feature = "avro"), path = "no_registry.rs")]
mod registry;
mod survey;
mod transactor;

pub(crate) use framing::Parts;
pub(crate) use input::KafkaInput;
pub(crate) use output::output;
