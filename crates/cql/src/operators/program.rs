//! Runs rows through a child process that speaks the multilang protocol, as a bolt.
//!
//! What the child emits for a row counts only once it has acked that row, so a child that is restarted halfway
//! through repeats nothing. A row that it fails or dies on, or whose output does not fit, is a dead letter.

use std::sync::Arc;
use std::time::Duration;

use downpour_engine::job::Notify;
use downpour_engine::operator::ThreadId;
use downpour_engine::{Call, Context, Error, Result};
use downpour_formats::{Decoder, TextWriter, Type};
use downpour_multilang::{self as multilang, Bolt, Emit, Grouping, Listener, Origin, Receivers, Setup};
use serde_json::value::RawValue;

use super::Setting;
use crate::data::Batch;
use crate::plan::Program;

/// The most that a child may emit for one batch of rows, all of which is held until the last is settled.
const OUTPUT_BYTES_MAX: usize = 1 << 30;

pub struct RunProgram {
    setting: Setting,
    program: Program,
    thread: ThreadId,
    decoder: Box<dyn Decoder>,
    setup: Option<Setup>,
    bolt: Option<Bolt<u32>>,
}

/// What the child has made of one batch.
#[derive(Default)]
struct Answers<'a> {
    keys: &'a [String],
    /// The emitted rows as lines of JSON, and for each its input row and where it lies.
    text: Vec<u8>,
    emitted: Vec<(u32, std::ops::Range<usize>)>,
    is_settled: Vec<bool>,
    /// No earlier row is unsettled.
    oldest: usize,
    errors: Vec<(usize, String)>,
}

impl Answers<'_> {
    fn write(&mut self, emit: &Emit) -> std::result::Result<(), String> {
        let values: Vec<&RawValue> = serde_json::from_str(emit.values.get()).map_err(|error| error.to_string())?;
        if emit.stream() != "default" {
            return Err(format!("the operator emitted on the stream \"{}\", but has only \"default\"", emit.stream()));
        }
        if values.len() != self.keys.len() {
            return Err(format!("the operator gave {} values for {} OUTPUT columns", values.len(), self.keys.len()));
        }
        for (index, (key, value)) in self.keys.iter().zip(values).enumerate() {
            self.text.extend_from_slice(if index == 0 { b"{\"" } else { b",\"" });
            self.text.extend_from_slice(key.as_bytes());
            self.text.extend_from_slice(b"\":");
            self.text.extend(value.get().bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        }
        self.text.extend_from_slice(b"}\n");
        Ok(())
    }
}

impl Listener<u32> for Answers<'_> {
    fn emit(&mut self, emit: &Emit, anchors: &[&u32]) -> Receivers {
        let Some(last) = self.is_settled.len().checked_sub(1) else {
            return Err("an operator can emit only in answer to a row".into());
        };
        if self.text.len() > OUTPUT_BYTES_MAX {
            return Err(format!("it has emitted more than {} GiB for a few rows", OUTPUT_BYTES_MAX >> 30));
        }
        self.oldest += self.is_settled[self.oldest..last].iter().take_while(|&&is_settled| is_settled).count();
        let (row, start) = (anchors.iter().map(|&&row| row).max().unwrap_or(self.oldest as u32), self.text.len());
        match self.write(emit) {
            Ok(()) => self.emitted.push((row, start..self.text.len())),
            Err(why) => self.errors.push((row as usize, why)),
        }
        Ok(Vec::new())
    }

    fn ack(&mut self, row: u32) {
        self.is_settled[row as usize] = true;
    }

    fn fail(&mut self, row: u32, reason: &str) {
        self.is_settled[row as usize] = true;
        self.errors.push((row as usize, reason.to_owned()));
    }

    fn restarting(&mut self) {
        self.emitted.retain(|(row, _)| self.is_settled[*row as usize]);
    }
}

fn write_value(writer: &TextWriter, ty: Type, row: usize, text: &mut Vec<u8>, out: &mut Vec<u8>) {
    text.clear();
    writer.write(row, text);
    // NaN and Infinity are no numbers in JSON.
    let is_bare = ty == Type::Boolean || ty.is_number() && text.last().is_some_and(u8::is_ascii_digit);
    match (writer.is_null(row), is_bare) {
        (true, _) => out.extend_from_slice(b"null"),
        (_, true) => out.extend_from_slice(text),
        _ => serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("text serializes"),
    }
}

fn failed(error: multilang::Error) -> Error {
    Error::new(error.0).hint("the program must speak the multilang protocol, as a bolt")
}

impl RunProgram {
    pub fn new(setting: Setting, program: Program, thread: ThreadId) -> Self {
        let decoder = program.output.decoder(&Vec::from_iter(0..program.output_keys.len()));
        Self { setting, program, thread, decoder, setup: None, bolt: None }
    }

    /// The job as a topology: the stream is task 1, and each thread's child one of the next.
    fn context(&self) -> multilang::Context {
        let Program { operator, source, key, input, output_names, .. } = &self.program;
        fn on_default<T>(value: T) -> std::collections::BTreeMap<String, T> {
            [("default".to_owned(), value)].into()
        }
        let tasks = (0..self.thread.count).map(|thread| (thread as i64 + 2, operator.clone()));
        let fields = input.iter().map(|column| column.name.clone()).collect();
        multilang::Context {
            task: self.thread.index as i64 + 2,
            component: operator.clone(),
            components: tasks.chain([(1, source.clone())]).collect(),
            output_fields: on_default(output_names.clone()),
            targets: Default::default(),
            input_fields: [(source.clone(), on_default(fields))].into(),
            sources: [(source.clone(), on_default(Grouping::Fields { fields: key.iter().cloned().collect() }))].into(),
        }
    }

    fn start(&mut self) -> Result<()> {
        if let Some(setup) = self.setup.take() {
            self.bolt = Some(Bolt::start(setup, &mut Answers::default()).map_err(failed)?);
        }
        Ok(())
    }

    fn ask(bolt: &mut Bolt<u32>, program: &Program, batch: &Batch, answers: &mut Answers) -> Result<()> {
        let columns = batch.columns.iter().zip(&program.input);
        let writers: Vec<_> =
            columns.map(|(array, it)| (TextWriter::new(array, it.ty, &program.zone), it.ty)).collect();
        let (origin, mut text) = (Origin { component: &program.source, stream: "default", task: 1 }, Vec::new());
        for row in 0..batch.rows {
            while !bolt.has_room() {
                bolt.poll(answers, Duration::MAX).map_err(failed)?;
            }
            bolt.push(row as u32, origin, |out| {
                for (index, (writer, ty)) in writers.iter().enumerate() {
                    out.push(if index == 0 { b'[' } else { b',' });
                    write_value(writer, *ty, row, &mut text, out);
                }
                out.push(b']');
            });
        }
        bolt.drain(answers).map_err(failed)
    }
}

impl Call<Batch, Batch> for RunProgram {
    fn open(&mut self, notify: &Notify) -> Result<()> {
        let (notify, operator) = (Arc::clone(notify), self.program.operator.clone());
        self.setup = Some(Setup {
            program: multilang::Program { arguments: self.program.arguments.clone(), ..Default::default() },
            conf: self.program.conf.clone(),
            context: self.context(),
            log: Arc::new(move |_, text| notify(&format!("operator {operator}: {text}"))),
            wake: Arc::new(|| {}),
        });
        // One child shows that the program runs. The other threads may never get a row.
        if self.thread.index == self.thread.worker_first { self.start() } else { Ok(()) }
    }

    fn call(&mut self, batch: Batch, context: &mut Context<'_, Batch>) -> Result<()> {
        self.start()?;
        let keys = &self.program.output_keys;
        let mut answers = Answers { keys, is_settled: vec![false; batch.rows], ..Answers::default() };
        Self::ask(self.bolt.as_mut().expect("it has started"), &self.program, &batch, &mut answers)?;

        let Answers { text, mut emitted, mut errors, .. } = answers;
        emitted.sort_by_key(|(row, _)| *row);
        let mut splitter = self.program.output.splitter();
        emitted.iter().for_each(|(_, place)| splitter.push(&text[place.clone()]));
        let (mut lines, mut outputs) = (&emitted[..], Vec::new());
        while let Some(chunk) = splitter.take() {
            let decoded = self.decoder.decode(&chunk);
            let own = lines.split_off(..decoded.lines as usize).expect("each line is a row");
            let misfit =
                |line: u64, why: &str| (own[line as usize].0 as usize, format!("the operator's output: {why}"));
            errors.extend(decoded.bad.iter().map(|bad| misfit(bad.line, &bad.reason)));
            let parents = (0..decoded.rows).map(|row| own[decoded.origins.locate(row).0 as usize].0);
            outputs.push((parents.collect::<Vec<u32>>(), decoded.columns));
        }

        let mut is_good = vec![false; batch.rows];
        self.setting.tally.survivors(&batch, errors).into_iter().for_each(|row| is_good[row as usize] = true);
        for (parents, columns) in outputs {
            let good: Vec<u32> =
                (0..parents.len() as u32).filter(|&row| is_good[parents[row as usize] as usize]).collect();
            let output = batch.with_columns(Vec::new()).take(parents).with_columns(columns);
            let output = if good.len() < output.rows { output.take(good) } else { output };
            self.setting.tally.send(if self.setting.is_ordered { output.numbered() } else { output }, context);
        }
        self.setting.tally.report(context);
        Ok(())
    }
}
