//! Sources and sinks for outside systems.
//!
//! [`source`] and [`output`] build one from its name and properties. That does no I/O: files and sockets are first
//! touched when the job starts. Connectors move bytes and know only where records end; a [`Format`] gives them meaning.

mod console;
mod file;
#[cfg(feature = "kafka")]
mod kafka;
mod random;
mod reading;
mod records;
mod stored;
mod stream;
mod tcp;

use std::num::NonZeroU64;
use std::sync::Arc;

use downpour_engine::{Sink, Source};
use downpour_formats::{Chunk, Column, EnvelopeColumns, Format, Properties, PropertyError, Zone, nearest};

pub use console::{Console, OUTPUT_CLOSED};
pub use random::Rows;
pub use records::Records;

/// The names that [`source`] knows.
pub const SOURCES: &[&str] = &["FileInput", "TCPServerInput", "TCPClientInput", "RandomGen", "KafkaInput"];

/// The names that [`output`] knows.
pub const SINKS: &[&str] = &["FileOutput", "ConsoleOutput", "TCPClientOutput", "KafkaOutput"];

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
    if name.eq_ignore_ascii_case("KafkaInput") {
        EnvelopeColumns::new(properties, columns)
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
    let input = match name.to_ascii_lowercase().as_str() {
        "fileinput" => Input::Bytes(Box::new(file::FileInput::new(&mut properties, format)?)),
        "tcpserverinput" => Input::Bytes(Box::new(tcp::TcpServerInput::new(&mut properties, format)?)),
        "tcpclientinput" => Input::Bytes(Box::new(tcp::TcpClientInput::new(&mut properties, format)?)),
        "randomgen" => Input::Rows(Box::new(random::RandomGen::new(&mut properties, columns)?)),
        #[cfg(feature = "kafka")]
        "kafkainput" => Input::Bytes(Box::new(kafka::KafkaInput::new(&mut properties, format.as_ref())?)),
        _ => return Err(unknown("source", name, SOURCES, SINKS)),
    };
    properties.finish()?;
    Ok(input)
}

/// A sink, and the format in which it takes rows.
pub struct Output {
    /// Where the rows go.
    pub sink: Box<dyn Sink<Records>>,
    /// The SerDe, or for a sink that needs more of each row, such as its key, a wrapping of it.
    pub format: Arc<dyn Format>,
}

/// Builds the sink called `name`, in any case, for the output called `stream`. Unknown properties are refused.
#[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
pub fn output(
    name: &str,
    stream: &str,
    properties: Properties,
    format: &Arc<dyn Format>,
    columns: &[Column],
    zone: &Zone,
    console: &Console,
) -> Result<Output, PropertyError> {
    #[cfg(feature = "kafka")]
    if name.eq_ignore_ascii_case("KafkaOutput") {
        return kafka::output(stream, properties, format, columns, zone);
    }
    Ok(Output { sink: sink(name, stream, properties, format, console)?, format: Arc::clone(format) })
}

/// As [`output`], for the sinks that take rows just as the SerDe writes them: all but KafkaOutput.
pub fn sink(
    name: &str,
    stream: &str,
    mut properties: Properties,
    format: &Arc<dyn Format>,
    console: &Console,
) -> Result<Box<dyn Sink<Records>>, PropertyError> {
    let sink: Box<dyn Sink<Records>> = match name.to_ascii_lowercase().as_str() {
        "fileoutput" => Box::new(file::FileOutput::new(&mut properties, stream, format.as_ref())?),
        "consoleoutput" => Box::new(console::ConsoleOutput::new(&mut properties, format.as_ref(), console)?),
        "tcpclientoutput" => Box::new(tcp::TcpClientOutput::new(&mut properties, format.as_ref())?),
        _ => return Err(unknown("sink", name, SINKS, SOURCES)),
    };
    properties.finish()?;
    Ok(sink)
}

fn unknown(kind: &str, name: &str, known: &[&str], opposite: &[&str]) -> PropertyError {
    let is_among = |names: &[&str]| names.iter().any(|other| other.eq_ignore_ascii_case(name));
    let listed = format!("the {kind}s are {}", known.join(", "));
    if !cfg!(feature = "kafka") && is_among(&["KafkaInput", "KafkaOutput"]) {
        return PropertyError::new("this build has no Kafka connector").with_hint("build with the feature \"kafka\"");
    }
    if is_among(opposite) || is_among(known) {
        return PropertyError::new(format!("{name} cannot be used as a {kind}")).with_hint(listed);
    }
    let hint = nearest(name, known.iter().copied()).map_or(listed, |near| format!("did you mean \"{near}\"?"));
    PropertyError::new(format!("there is no {kind} named \"{name}\"")).with_hint(hint)
}

fn positive(properties: &mut Properties, name: &str) -> Result<Option<NonZeroU64>, PropertyError> {
    properties.parsed(name, "a whole number from 1 up", |value| value.trim().parse().ok())
}
