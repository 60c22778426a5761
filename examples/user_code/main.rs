//! The `downpour` command with a function, an operator, a SerDe and a sink of its own. `job.cql` uses them all.
//!
//! Make this the `main.rs` of a package that depends on `downpour`, and then: `cargo run -- run job.cql`.

use std::fs::OpenOptions;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use downpour::arrow_array::cast::AsArray;
use downpour::arrow_array::{ArrayRef, StringViewArray};
use downpour::connectors::Records;
use downpour::engine::sink::Run;
use downpour::engine::{Guarantee, Result, Sink};
use downpour::formats::{self, Properties, Type};
use downpour::{Error, Registry, RowErrors, RowOperator, ScalarFunction, Value};

/// Keeps the first few characters of a string and hides the rest.
struct Mask {
    keep: usize,
}

impl ScalarFunction for Mask {
    fn return_type(&self, arguments: &[Type]) -> Result<Type, String> {
        if arguments == [Type::String] { Ok(Type::String) } else { Err("it takes one STRING".into()) }
    }

    fn eval(&self, arguments: &[ArrayRef], _rows: usize, _errors: &mut RowErrors) -> ArrayRef {
        let hide = |(index, letter)| if index < self.keep { letter } else { '*' };
        let mask = |text: &str| text.chars().enumerate().map(hide).collect::<String>();
        Arc::new(arguments[0].as_string_view().iter().map(|text| text.map(mask)).collect::<StringViewArray>())
    }
}

/// Passes on a row whose second column differs from that of its key's row before.
struct Changes;

impl RowOperator for Changes {
    fn process(
        &self,
        row: &[Option<Value<'_>>],
        state: &mut Vec<u8>,
        emit: &mut dyn FnMut(&[Option<Value<'_>>]),
    ) -> Result<(), String> {
        let Some(Some(Value::Text(now))) = row.get(1) else { return Err("the second column has no text".into()) };
        if state != now.as_bytes() {
            *state = now.as_bytes().to_vec();
            emit(row);
        }
        Ok(())
    }
}

/// Appends rows to one file as they come, so a crash may repeat some.
struct Append {
    path: String,
}

impl Append {
    fn append(&self, bytes: &[u8]) -> Result<()> {
        let file = OpenOptions::new().create(true).append(true).open(&self.path);
        let written = file.and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_data()));
        written.map_err(|error| Error::new(format!("cannot write {}: {error}", self.path)))
    }
}

impl Sink<Records> for Append {
    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        self.append(b"")
    }

    fn write(&mut self, records: Records) -> Result<()> {
        self.append(&records.bytes)
    }
}

pub fn registry() -> Registry {
    let mut registry = Registry::default();
    registry.function("com.example.Mask", |mut properties| {
        let keep = properties.number("keep")?.unwrap_or(1);
        properties.finish()?;
        Ok(Arc::new(Mask { keep }))
    });
    registry.operator("com.example.Changes", |properties| properties.finish().map(|()| Arc::new(Changes) as _));
    // A format of its own would implement `formats::Format`. This one only presets a built-in.
    registry.serde("com.example.Tabs", |stream, properties| {
        properties.finish()?;
        let preset = Properties::new("CSVSerDe", vec![("separator".into(), "\t".into())], Vec::new());
        formats::serde("CSVSerDe", stream.columns, preset, stream.zone)
    });
    registry.sink("com.example.Append", |_, mut properties, _| {
        let path = properties.required("path")?;
        properties.finish()?;
        Ok(Box::new(Append { path }))
    });
    registry
}

fn main() -> ExitCode {
    downpour::command_line(&registry())
}
