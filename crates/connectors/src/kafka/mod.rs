//! Apache Kafka, through a client of our own that moves whole record batches. The general-purpose clients allocate,
//! lock and count references for each message, which costs more than all else that a job does with it.

mod batch;
mod cluster;
mod cursor;
mod fetcher;
mod framing;
mod group;
mod input;
mod limits;
mod loss;
mod offsets;
mod output;
mod parcel;
mod producer;
mod queues;
mod reader;
#[cfg_attr(not(feature = "avro"), path = "no_registry.rs")]
mod registry;
mod settings;
mod survey;
mod transactor;
mod unpacker;
mod wire;

pub(crate) use framing::Parts;
pub(crate) use input::KafkaInput;
pub(crate) use output::output;
