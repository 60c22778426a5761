//! ConsoleOutput. Rows are printed at once, so a crash prints those since the last checkpoint again.

use std::io::{self, ErrorKind, Write};
use std::num::NonZeroU64;
use std::sync::Arc;

use downpour_engine::sink::Run;
use downpour_engine::{Error, Guarantee, Result, Sink};
use downpour_formats::{Format, Properties, PropertyError};
use parking_lot::Mutex;

use crate::Records;

/// Ends the message of the error that stops a job whose reader has gone away, as `| head` does.
pub const OUTPUT_CLOSED: &str = "the output was closed";

const BUFFER_BYTES: usize = 64 << 10;

/// Where ConsoleOutput writes. Outputs that share one never mix their lines.
#[derive(Clone)]
pub struct Console(Arc<Mutex<dyn Write + Send>>);

impl Console {
    /// The process's standard output.
    pub fn stdout() -> Self {
        Self::to(io::stdout())
    }

    /// Any writer.
    pub fn to(writer: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(writer)))
    }

    /// Writes whole lines and flushes them.
    pub fn print(&self, lines: &[u8]) -> Result<()> {
        let mut writer = self.0.lock();
        writer.write_all(lines).and_then(|()| writer.flush()).map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Error::new(OUTPUT_CLOSED),
            _ => Error::new(format!("cannot write to standard output: {error}")),
        })
    }
}

impl Default for Console {
    fn default() -> Self {
        Self::stdout()
    }
}

pub(crate) struct ConsoleOutput {
    console: Console,
    /// Taken when the first row is printed.
    preamble: Vec<u8>,
    every: u64,
    rows_seen: u64,
    /// Whole lines only.
    buffer: Vec<u8>,
}

impl ConsoleOutput {
    pub fn new(properties: &mut Properties, format: &dyn Format, console: &Console) -> Result<Self, PropertyError> {
        properties.alias("printFrequence", "operator.consoleprint.frequence");
        Ok(Self {
            console: console.clone(),
            preamble: format.preamble().unwrap_or_default(),
            every: crate::positive(properties, "printFrequence")?.map_or(1, NonZeroU64::get),
            rows_seen: 0,
            buffer: Vec::new(),
        })
    }
}

impl Sink<Records> for ConsoleOutput {
    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, records: Records) -> Result<()> {
        self.buffer.append(&mut self.preamble);
        if self.every == 1 {
            self.buffer.extend_from_slice(&records.bytes);
        } else {
            for record in records.iter() {
                self.rows_seen += 1;
                if self.rows_seen.is_multiple_of(self.every) {
                    self.buffer.extend_from_slice(record);
                }
            }
        }
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if !self.buffer.is_empty() {
            self.console.print(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}
