//! Any connector as a spout or a bolt: at least once, across any crash.
//!
//! ```
//! # use downpour_topology::{TopologyBuilder, connect::{Connector, Type}};
//! let visits = Connector::new("TCPServerInput").property("address", "127.0.0.1:9999").serde("CSVSerDe");
//! let pages = Connector::new("FileOutput").property("path", "pages").serde("JsonSerDe");
//!
//! let mut builder = TopologyBuilder::new();
//! builder.connector_spout("visits", visits.field("visitor", Type::String).field("page", Type::String))?;
//! builder.connector_bolt("pages", pages.field("page", Type::String))?.shuffle_grouping("visits");
//! # Ok::<(), downpour_engine::Error>(())
//! ```
//!
//! The connector runs in the job's graph, beside the tasks:
//!
//! ```text
//! source ─▶ decode ─▶ backlog ─▶ spout ─▶ … ─▶ bolt ─▶ a source of encoded rows ─▶ sink
//! ```
//!
//! A checkpoint holds the source's position together with the backlog: the tuples before it that are not yet acked.
//! The bolt acks a tuple once a checkpoint covers its row. Neither side ever makes a checkpoint wait for an ack.

mod backlog;
mod bolt;
mod input;
mod order;
mod spout;

use std::sync::Arc;
use std::time::Duration;

use downpour_connectors::Assembly;
pub use downpour_connectors::Console;
use downpour_engine::Error;
use downpour_formats::{Column, Format, Properties, PropertyError};
pub use downpour_formats::{Type, Zone};

const LINES: &str = "LineSerDe";

/// A source or a sink by the name and the properties that it has in CQL, with its SerDe and its fields.
#[derive(Clone)]
#[doc(alias("KafkaSpout", "KafkaBolt", "RedisStoreBolt", "JdbcInsertBolt", "HdfsBolt", "HBaseBolt"))]
pub struct Connector {
    name: String,
    properties: Vec<(String, String)>,
    serde: Option<String>,
    serde_properties: Vec<(String, String)>,
    columns: Vec<Column>,
    zone: Zone,
    console: Console,
    attempts: u32,
    retry_delay: Duration,
    /// For Storm's KafkaBolt: the first field is a key that tuples may lack, and the second is the whole message.
    pub(crate) is_key_and_message: bool,
}

impl Connector {
    /// Such as `KafkaInput` or `RedisOutput`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            properties: Vec::new(),
            serde: None,
            serde_properties: Vec::new(),
            columns: Vec::new(),
            zone: Zone::default(),
            console: Console::stdout(),
            attempts: 10,
            retry_delay: Duration::from_millis(50),
            is_key_and_message: false,
        }
    }

    /// Sets one of the connector's properties. An unknown one is refused when the component is added.
    #[must_use]
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.properties.retain(|(earlier, _)| *earlier != name);
        self.properties.push((name, value.into()));
        self
    }

    /// How records are written. The default is `SimpleSerDe`, as in CQL, or `LineSerDe` for a spout without fields.
    #[must_use]
    pub fn serde(self, name: impl Into<String>) -> Self {
        Self { serde: Some(name.into()), ..self }
    }

    /// Sets one of the SerDe's properties.
    #[must_use]
    pub fn serde_property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.serde_properties.push((name.into(), value.into()));
        self
    }

    /// Adds a column. A spout emits it, and without any emits `line`. A bolt takes it from the field of that name.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, ty: Type) -> Self {
        self.columns.push(Column::new(name, ty));
        self
    }

    /// The zone of times that have no offset. The default is UTC.
    #[must_use]
    pub fn zone(self, zone: Zone) -> Self {
        Self { zone, ..self }
    }

    /// Where `ConsoleOutput` writes.
    #[must_use]
    pub fn console(self, console: Console) -> Self {
        Self { console, ..self }
    }

    /// How often a spout emits a tuple that keeps failing before it becomes a dead letter. The default is 10.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// How long a failed tuple first waits. That doubles with each failure, up to a minute. The default is 50 ms.
    #[must_use]
    pub fn retry_delay(self, retry_delay: Duration) -> Self {
        Self { retry_delay, ..self }
    }

    fn assembly(&self) -> Assembly<'_> {
        Assembly { class: &self.name, properties: &self.properties, columns: &self.columns }
    }

    fn format(&self, columns: &[Column]) -> Result<Arc<dyn Format>, PropertyError> {
        let name = self.serde.as_deref().unwrap_or("SimpleSerDe");
        // The console is for people, who would rather see a row than have it refused for holding the separator.
        let is_console = self.name.eq_ignore_ascii_case("ConsoleOutput");
        let defaults = vec![("serde.simpleserde.allowseparator".to_owned(), is_console.to_string())];
        downpour_formats::serde(
            name,
            columns,
            Properties::new(name, self.serde_properties.clone(), defaults),
            &self.zone,
        )
    }
}

fn refused(kind: &str, id: &str) -> impl Fn(PropertyError) -> Error {
    move |error| downpour_connectors::explained(error).within(format!("{kind} \"{id}\""))
}
