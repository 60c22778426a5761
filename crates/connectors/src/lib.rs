//! Sources and sinks for outside systems.
//!
//! [`source`] and [`output`] build one from its name and properties. That does no I/O: files and sockets are first
//! touched when the job starts. Connectors move bytes and know only where records end; a [`Format`] gives them meaning.

#[cfg(feature = "amqp")]
mod amqp;
mod assembly;
mod console;
mod corrections;
mod file;
#[cfg(feature = "hbase")]
mod hbase;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod kerberos;
#[cfg(any(feature = "hbase", feature = "redis", feature = "sql"))]
#[cfg_attr(not(any(feature = "hbase", feature = "redis")), allow(dead_code))]
mod keyed;
mod listening;
pub mod lookup;
mod origin;
pub mod outage;
mod random;
mod reading;
mod records;
#[cfg(feature = "redis")]
mod redis;
#[cfg_attr(not(all(feature = "hdfs", feature = "s3")), allow(dead_code, reason = "parts serve one store only"))]
mod remote;
#[cfg(any(feature = "hbase", feature = "redis"))]
mod spool;
#[cfg(feature = "sql")]
mod sql;
pub mod store;
mod stored;
mod stream;
mod tcp;
#[cfg(any(feature = "hbase", feature = "http", all(feature = "avro", feature = "kafka")))]
mod web;

use std::num::NonZeroU64;
use std::sync::Arc;

use downpour_engine::{Error, Sink, Source};
use downpour_formats::{
    Chunk, Column, Encoder, EnvelopeColumns, Format, Properties, PropertyError, Usage, Zone, nearest,
};

pub use assembly::Assembly;
pub use console::{Console, OUTPUT_CLOSED};
pub use corrections::corrected;
use lookup::{LookupSpec, MakeLookup};
pub use origin::{ORIGIN_FILE, local_path};
pub use random::Rows;
pub use reading::summarize;
pub use records::Records;
pub use remote::CheckpointUrl;

/// The names that [`source`] knows.
pub const SOURCES: &[&str] =
    &["FileInput", "TCPServerInput", "TCPClientInput", "RandomGen", "KafkaInput", "AMQPInput", "HTTPInput"];

/// The names that [`output`] knows.
pub const SINKS: &[&str] = &[
    "FileOutput",
    "ConsoleOutput",
    "TCPClientOutput",
    "KafkaOutput",
    "SqlOutput",
    "HTTPOutput",
    "RedisOutput",
    "HBaseOutput",
];

/// The names that [`data_source`] knows.
pub const DATA_SOURCES: &[&str] = &["RDBDataSource", "RedisDataSource", "HBaseDataSource"];

/// The cargo feature for the connectors whose names start so.
const FEATURES: &[(&str, &str)] = &[
    ("amqp", "amqp"),
    ("hbase", "hbase"),
    ("http", "http"),
    ("kafka", "kafka"),
    ("rdb", "sql"),
    ("redis", "redis"),
    ("sql", "sql"),
];

/// A source, by what it yields.
pub enum Input {
    /// Records for the SerDe to decode.
    Bytes(Box<dyn Source<Chunk>>),
    /// Finished rows.
    Rows(Box<dyn Source<Rows>>),
}

/// The columns that the source called `name` fills by itself. Ask before the SerDe is made, which gets the others.
pub fn envelope_columns(
    name: &str,
    properties: &mut Properties,
    columns: &[Column],
) -> Result<EnvelopeColumns, PropertyError> {
    if name.eq_ignore_ascii_case("KafkaInput") || name.eq_ignore_ascii_case("AMQPInput") {
        let found = EnvelopeColumns::new(properties, columns)?;
        if !found.headers().is_empty() && !name.eq_ignore_ascii_case("KafkaInput") {
            return Err(properties.invalid("headerColumns", "is only for Kafka"));
        }
        Ok(found)
    } else {
        Ok(EnvelopeColumns::default())
    }
}

/// Builds the source called `name`, in any case. Properties that neither it nor the caller has read are refused.
pub fn source(
    name: &str,
    mut properties: Properties,
    format: &Arc<dyn Format>,
    columns: &[Column],
) -> Result<Input, PropertyError> {
    check_format(name, format.as_ref())?;
    let input = match name.to_ascii_lowercase().as_str() {
        #[cfg(feature = "amqp")]
        "amqpinput" => Input::Bytes(Box::new(amqp::AmqpInput::new(&mut properties, format.as_ref())?)),
        #[cfg(feature = "http")]
        "httpinput" => Input::Bytes(Box::new(http::HttpInput::new(&mut properties, format)?)),
        "fileinput" => Input::Bytes(Box::new(file::FileInput::new(&mut properties, format)?)),
        "tcpserverinput" => Input::Bytes(Box::new(tcp::TcpServerInput::new(&mut properties, format)?)),
        "tcpclientinput" => Input::Bytes(Box::new(tcp::TcpClientInput::new(&mut properties, format)?)),
        "randomgen" => Input::Rows(Box::new(random::RandomGen::new(&mut properties, columns)?)),
        #[cfg(feature = "kafka")]
        "kafkainput" => Input::Bytes(Box::new(kafka::KafkaInput::new(&mut properties, format, columns)?)),
        _ => return Err(unknown("source", name, SOURCES, SINKS)),
    };
    properties.finish()?;
    format.check(usage(name, false))?;
    Ok(input)
}

/// Refuses a format of whole files, such as Parquet, for a source or sink that has none.
pub fn check_format(name: &str, format: &dyn Format) -> Result<(), PropertyError> {
    if format.container().is_none() || ["FileInput", "FileOutput"].iter().any(|file| file.eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    Err(PropertyError::new(format!("Parquet is a format of whole files, which {name} does not carry"))
        .with_hint("use it with FileInput or FileOutput, or choose a SerDe of records, such as JsonSerDe"))
}

fn usage(name: &str, writes: bool) -> Usage {
    let is_of = |system| name.to_ascii_lowercase().starts_with(system);
    let has_messages = is_of("kafka") || is_of("amqp");
    Usage { writes, has_messages, has_registry: cfg!(feature = "avro") && is_of("kafka") }
}

/// The columns that the sink called `name` leaves to its SerDe. Ask before the SerDe is made.
#[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
pub fn serde_columns(
    name: &str,
    properties: &mut Properties,
    columns: &[Column],
) -> Result<Vec<Column>, PropertyError> {
    #[cfg(feature = "kafka")]
    if name.eq_ignore_ascii_case("KafkaOutput") {
        return Ok(kafka::Parts::new(properties, columns)?.value_columns());
    }
    Ok(columns.to_vec())
}

/// The output that a sink is being made for.
#[derive(Clone, Copy)]
pub struct OutputSpec<'a> {
    /// Its name.
    pub stream: &'a str,
    /// Its columns.
    pub columns: &'a [Column],
    /// Its SerDe, made for its [`serde_columns`].
    pub format: &'a Arc<dyn Format>,
    /// The job's time zone.
    pub zone: &'a Zone,
    /// Where ConsoleOutput writes.
    pub console: &'a Console,
}

/// Makes an [`Encoder`] for each of the job's threads.
pub type MakeEncoder = Arc<dyn Fn() -> Box<dyn Encoder> + Send + Sync>;

/// A sink, and how rows are encoded for it.
pub struct Output {
    /// Where the records go.
    pub sink: Box<dyn Sink<Records>>,
    /// The SerDe's, or one that puts each row in the form that the destination wants, such as a command.
    pub encoder: MakeEncoder,
    /// Whether the SerDe has any part in that.
    pub uses_serde: bool,
}

impl Output {
    /// For a sink that takes rows just as the SerDe writes them.
    pub fn plain(sink: Box<dyn Sink<Records>>, format: &Arc<dyn Format>) -> Self {
        let format = Arc::clone(format);
        Self { sink, encoder: Arc::new(move || format.encoder()), uses_serde: true }
    }
}

/// Builds the sink called `name`, in any case. Unknown properties are refused.
pub fn output(name: &str, spec: &OutputSpec, mut properties: Properties) -> Result<Output, PropertyError> {
    let (format, own) = (spec.format.as_ref(), &mut properties);
    check_format(name, format)?;
    let plain = |sink| Output::plain(sink, spec.format);
    let output = match name.to_ascii_lowercase().as_str() {
        #[cfg(feature = "http")]
        "httpoutput" => plain(Box::new(http::HttpOutput::new(own, spec)?)),
        "consoleoutput" => plain(Box::new(console::ConsoleOutput::new(own, format, spec.console)?)),
        "fileoutput" => file::output(spec, own)?,
        #[cfg(feature = "hbase")]
        "hbaseoutput" => hbase::output(spec, own)?,
        #[cfg(feature = "kafka")]
        "kafkaoutput" => kafka::output(spec, own)?,
        #[cfg(feature = "sql")]
        "sqloutput" => sql::output(spec, own)?,
        #[cfg(feature = "redis")]
        "redisoutput" => redis::output(spec, own)?,
        "tcpclientoutput" => plain(Box::new(tcp::TcpClientOutput::new(own, format)?)),
        _ => return Err(unknown("sink", name, SINKS, SOURCES)),
    };
    properties.finish()?;
    if output.uses_serde {
        spec.format.check(usage(name, true))?;
    }
    Ok(output)
}

/// Builds the data source called `name`, in any case. The caller finishes `properties`, having read its own.
#[cfg_attr(not(any(feature = "hbase", feature = "redis", feature = "sql")), expect(unused_variables))]
pub fn data_source(name: &str, spec: &LookupSpec, properties: &mut Properties) -> Result<MakeLookup, PropertyError> {
    match name.to_ascii_lowercase().as_str() {
        #[cfg(feature = "sql")]
        "rdbdatasource" => sql::data_source(spec, properties),
        #[cfg(feature = "hbase")]
        "hbasedatasource" => hbase::data_source(spec, properties),
        #[cfg(feature = "redis")]
        "redisdatasource" => redis::data_source(spec, properties),
        _ => Err(unknown("data source", name, DATA_SOURCES, SOURCES)),
    }
}

/// For a caller that has no script in which to point at the property.
pub fn explained(PropertyError { message, hint, .. }: PropertyError) -> Error {
    Error { message, hint }
}

fn unknown(kind: &str, name: &str, known: &[&str], opposite: &[&str]) -> PropertyError {
    let is_among = |names: &[&str]| names.iter().any(|other| other.eq_ignore_ascii_case(name));
    let listed = format!("the {kind}s are {}", known.join(", "));
    let feature = FEATURES.iter().find(|(start, _)| name.to_ascii_lowercase().starts_with(start));
    if let Some((_, feature)) = feature.filter(|_| is_among(known)) {
        return PropertyError::new(format!("this build has no {name}"))
            .with_hint(format!("build with the feature \"{feature}\""));
    }
    if is_among(opposite) {
        return PropertyError::new(format!("{name} cannot be used as a {kind}")).with_hint(listed);
    }
    let hint = nearest(name, known.iter().copied()).map_or(listed, |near| format!("did you mean \"{near}\"?"));
    PropertyError::new(format!("there is no {kind} named \"{name}\"")).with_hint(hint)
}

fn positive(properties: &mut Properties, name: &str) -> Result<Option<NonZeroU64>, PropertyError> {
    properties.parsed(name, "a whole number from 1 up", |value| value.trim().parse().ok())
}
