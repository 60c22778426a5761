//! Runs rows through a child process that speaks the multilang protocol, as a bolt.
//!
//! What the child emits for a row counts only once it has acked that row, so a child that is restarted halfway
//! through repeats nothing. A row that it fails or dies on, or whose output does not fit, is a dead letter.

use std::sync::Arc;
use std::time::Duration;

use downpour_engine::job::Notify;
use downpour_engine::operator::ThreadId;
use downpour_engine::{Call, Context, Error, Result};
use downpour_formats::{Column, JsonRows, TextWriter, Type};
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
    output: JsonRows,
    setup: Option<Setup>,
    bolt: Option<Bolt<u32>>,
}

/// What the child has made of one batch.
#[derive(Default)]
struct Answers {
    /// The emitted rows, each with its input row.
    emitted: Vec<(u32, Box<RawValue>)>,
    emitted_bytes: usize,
    is_settled: Vec<bool>,
    /// No earlier row is unsettled.
    oldest: usize,
    errors: Vec<(usize, String)>,
}

impl Listener<u32> for Answers {
    fn emit(&mut self, emit: &Emit, anchors: &[&u32]) -> Receivers {
        let Some(last) = self.is_settled.len().checked_sub(1) else {
            return Err("an operator can emit only in answer to a row".into());
        };
        if self.emitted_bytes > OUTPUT_BYTES_MAX {
            return Err(format!("it has emitted more than {} GiB for a few rows", OUTPUT_BYTES_MAX >> 30));
        }
        self.oldest += self.is_settled[self.oldest..last].iter().take_while(|&&is_settled| is_settled).count();
        let row = anchors.iter().map(|&&row| row).max().unwrap_or(self.oldest as u32);
        self.emitted_bytes += emit.values.get().len() + size_of::<Emit>();
        match emit.stream() {
            "default" => self.emitted.push((row, emit.values.clone())),
            other => self.errors.push((row as usize, format!("the operator has no stream \"{other}\""))),
        }
        Ok(Vec::new())
    }

    fn ack(&mut self, row: u32) {
        self.is_settled[row as usize] = true;
    }

    fn fail(&mut self, row: u32, cause: Option<&str>) {
        self.is_settled[row as usize] = true;
        self.errors.push((row as usize, cause.unwrap_or("the program failed it").to_owned()));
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
        let output = JsonRows::new(&program.output, &program.zone).expect("the planner has made one");
        Self { setting, program, thread, output, setup: None, bolt: None }
    }

    /// The job as a topology: the stream is task 1, and each thread's child one of the next.
    fn context(&self) -> multilang::Context {
        let Program { operator, source, key, input, output, .. } = &self.program;
        fn on_default<T>(value: T) -> std::collections::BTreeMap<String, T> {
            [("default".to_owned(), value)].into()
        }
        let tasks = (0..self.thread.count).map(|thread| (thread as i64 + 2, operator.clone()));
        let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect();
        multilang::Context {
            task: self.thread.index as i64 + 2,
            component: operator.clone(),
            components: tasks.chain([(1, source.clone())]).collect(),
            output_fields: on_default(names(output)),
            targets: Default::default(),
            input_fields: [(source.clone(), on_default(names(input)))].into(),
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
        let mut answers = Answers { is_settled: vec![false; batch.rows], ..Answers::default() };
        Self::ask(self.bolt.as_mut().expect("it has started"), &self.program, &batch, &mut answers)?;

        let Answers { mut emitted, mut errors, .. } = answers;
        emitted.sort_by_key(|(row, _)| *row);
        let (width, mut parents) = (self.program.output.len(), Vec::new());
        for (row, values) in &emitted {
            let values: Vec<&RawValue> = serde_json::from_str(values.get()).unwrap_or_default();
            if values.len() != width {
                errors.push((
                    *row as usize,
                    format!("the operator gave {} values for {width} OUTPUT columns", values.len()),
                ));
                continue;
            }
            self.output
                .push(|index, out| out.extend(values[index].get().bytes().filter(|byte| !b"\r\n".contains(byte))));
            parents.push(*row);
        }
        let typed = self.output.take();
        errors.extend(
            typed.bad.iter().map(|(row, why)| (parents[*row] as usize, format!("the operator's output: {why}"))),
        );

        let mut is_good = vec![false; batch.rows];
        self.setting.tally.survivors(&batch, errors).into_iter().for_each(|row| is_good[row as usize] = true);
        for (columns, rows) in typed.good {
            let parents: Vec<u32> = rows.into_iter().map(|row| parents[row]).collect();
            let good: Vec<u32> = (0..).zip(&parents).filter(|&(_, &it)| is_good[it as usize]).map(|it| it.0).collect();
            let output = batch.with_columns(Vec::new()).take(parents).with_columns(columns);
            let output = if good.len() < output.rows { output.take(good) } else { output };
            self.setting.tally.send(if self.setting.is_ordered { output.numbered() } else { output }, context);
        }
        self.setting.tally.report(context);
        Ok(())
    }
}
