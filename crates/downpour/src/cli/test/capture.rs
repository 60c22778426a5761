//! Stands in for a job's outputs: rows appear when their checkpoint is committed, once, whatever crashes in between.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use downpour_connectors::{Console, Records};
use downpour_cql::Registry;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{Guarantee, Result, Sink};
use downpour_formats::Properties;
use parking_lot::Mutex;

use super::classes::{CONSOLE, names};

/// The outputs of one run, in the order of their definition. They outlive its crashes, as an outside system would.
#[derive(Clone, Default)]
pub struct Captured(Arc<Mutex<Vec<Destination>>>);

struct Destination {
    stream: String,
    /// A real ConsoleOutput, so that headers and `printFrequence` act as they do in `downpour run`.
    printer: Box<dyn Sink<Records>>,
    printed: Printed,
    staged: Vec<Vec<Records>>,
    committed: Option<u64>,
}

#[derive(Clone, Default)]
struct Printed(Arc<Mutex<Vec<u8>>>);

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Captured {
    /// Takes the place of the sink called `class`.
    pub fn replace(&self, class: &str, registry: &mut Registry) {
        let (captured, is_console) = (self.clone(), names(class, CONSOLE));
        registry.sink(class, move |stream, properties, format| {
            let mut all = captured.0.lock();
            let index = all.iter().position(|known| known.stream == stream.name).unwrap_or(all.len());
            if index == all.len() {
                let properties = if is_console { properties } else { Properties::new(CONSOLE, vec![], vec![]) };
                let printed = Printed::default();
                let console = Console::to(printed.clone());
                let (columns, zone) = (stream.columns, stream.zone);
                // The rows of a Parquet output arrive as JSON.
                let as_text =
                    |_| downpour_formats::serde("JsonSerDe", columns, Properties::new("", vec![], vec![]), zone);
                let format = &format.container().map_or_else(|| Ok(Arc::clone(format)), as_text)?;
                let spec =
                    downpour_connectors::OutputSpec { stream: stream.name, columns, format, zone, console: &console };
                let printer = downpour_connectors::output(CONSOLE, &spec, properties)?.sink;
                all.push(Destination { stream: stream.name.into(), printer, printed, staged: vec![], committed: None });
            }
            Ok(Box::new(Capture { captured: captured.clone(), index, written: Vec::new() }))
        });
    }

    /// What has been published, one output after another.
    pub fn published(&self) -> Vec<u8> {
        self.0.lock().iter().flat_map(|destination| destination.printed.0.lock().clone()).collect()
    }
}

struct Capture {
    captured: Captured,
    index: usize,
    written: Vec<Records>,
}

impl Sink<Records> for Capture {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, records: Records) -> Result<()> {
        self.written.push(records);
        Ok(())
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        if self.written.is_empty() {
            return Ok(None);
        }
        let staged = &mut self.captured.0.lock()[self.index].staged;
        staged.push(std::mem::take(&mut self.written));
        Ok(Some(Bytes::copy_from_slice(&(staged.len() - 1).to_le_bytes())))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let destination = &mut self.captured.0.lock()[self.index];
        if destination.committed > Some(prepared.checkpoint) {
            return Ok(());
        }
        destination.committed = Some(prepared.checkpoint);
        let place = usize::from_le_bytes(prepared.data[..].try_into().expect("prepare wrote it"));
        for records in std::mem::take(&mut destination.staged[place]) {
            destination.printer.write(records)?;
        }
        destination.printer.flush()
    }
}
