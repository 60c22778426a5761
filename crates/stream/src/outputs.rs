//! Printing, text files and callbacks. One sink serves them all, batch by batch and in the order declared.
//!
//! What they are to do is part of the checkpoint, and is done once that is durable. So a crash can repeat an output,
//! but only with the same batch number, time and records.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use downpour_connectors::Console;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::state::Rows;
use downpour_engine::{Data, DeadLetter, Error, Guarantee, Result, Sink};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::packed::{Value, text, unpack};
use crate::runtime::fault::{Site, guard, type_changed};
use crate::runtime::gather::Bundle;
use crate::runtime::parcel::{Body, Parcel};
use crate::runtime::plan::Builder;
use crate::{Batch, Fallible, Record, Stream};

const PREPARED_VERSION: u8 = 1;
const RULE: &str = "-------------------------------------------";

type Callback = Box<dyn FnMut(Batch, usize, &Rows, &mut Vec<DeadLetter>) -> Result<()> + Send>;

pub(crate) struct Output {
    pub node: usize,
    slide: u64,
    partitions: usize,
    action: Action,
}

enum Action {
    Print(usize),
    Save { prefix: String, suffix: String },
    Call(String, Callback),
}

/// One output's part in one batch, as a checkpoint holds it.
#[derive(Serialize, Deserialize)]
enum Effect {
    Print(String),
    Save { folder: PathBuf, parts: Vec<String> },
    Call { name: String, batch: Batch, partitions: Vec<Rows> },
}

impl<T: Record> Stream<'_, T> {
    fn output(self, action: Action) {
        let Self { node, slide, partitions, .. } = self;
        self.pipeline.plan.borrow_mut().outputs.push(Output { node, slide, partitions, action });
    }

    /// Shows each batch's time and its first ten records, as Spark does.
    #[doc(alias = "pprint")]
    pub fn print(self) {
        self.print_first(10);
    }

    /// Shows each batch's time and its first `count` records.
    pub fn print_first(self, count: usize) {
        let heads: Self = self.then(move |builder, wiring| {
            Ok(builder.alter(wiring.inputs[0], move |parcel| {
                Some(Parcel::new(parcel.label, Body::Packed(parcel.body.pack_first(count.saturating_add(1)))))
            }))
        });
        heads.output(Action::Print(count));
    }

    /// Writes each batch to a folder `PREFIX-TIME.SUFFIX`, or `PREFIX-TIME` if `suffix` is empty: a file with a line
    /// for each record for each partition, and last an empty `_SUCCESS`. The prefix is a local path.
    #[doc(alias = "saveAsTextFiles")]
    #[track_caller]
    pub fn save_as_text_files(self, prefix: &str, suffix: &str) {
        let suffix = if suffix.is_empty() { String::new() } else { format!(".{suffix}") };
        let site = Site::here("save_as_text_files");
        let Some(prefix) = downpour_connectors::local_path(prefix) else {
            let error = Error::new("its prefix is a URL, but it writes only local files");
            return self.pipeline.refuse(site, error.hint("for S3 or HDFS, use write with FileOutput"));
        };
        self.packed(site).output(Action::Save { prefix, suffix });
    }

    /// Calls `callback` with each batch, even an empty one, once a checkpoint holds it. It may block.
    ///
    /// An error fails the job, and the next start calls again. A batch that comes again has the same number, time and
    /// records, so saving its number with them makes the effect exactly once.
    #[doc(alias = "foreachRDD")]
    #[track_caller]
    pub fn for_each_batch(self, name: &str, mut callback: impl FnMut(Batch, Vec<T>) -> Fallible + Send + 'static) {
        self.with_partitions(1).for_each_partition(name, move |batch, _, records| callback(batch, records));
    }

    /// [`Stream::for_each_batch`] for each partition in turn, with its number.
    #[doc(alias("foreachPartition", "partitionPersist", "StateUpdater"))]
    #[track_caller]
    pub fn for_each_partition(
        self,
        name: &str,
        mut callback: impl FnMut(Batch, usize, Vec<T>) -> Fallible + Send + 'static,
    ) {
        let (site, own_name) = (Site::here("the callback"), name.to_owned());
        if self.pipeline.plan.borrow_mut().outputs.iter_mut().any(|output| output.callback(name).is_some()) {
            self.pipeline.refuse(site, Error::new(format!("two callbacks are named \"{name}\"")));
        }
        let call = move |batch: Batch, partition, rows: &Rows, letters: &mut Vec<DeadLetter>| {
            let records = rows.iter().map(|row| unpack(row).map_err(|misfit| type_changed(&own_name, row, &misfit)));
            let records = records.collect::<Result<_>>()?;
            match guard(|| callback(batch, partition, records)) {
                Ok(outcome) => outcome.map_err(|error| {
                    Error::new(format!("\"{own_name}\" failed on batch {}: {error}", batch.number))
                        .hint("a job with checkpoints tries that batch again at its next start")
                }),
                Err(reason) => {
                    let records = rows.iter().map(text).chain(rows.is_empty().then(|| "(no records)".into()));
                    letters.extend(records.map(|record| site.letter(reason.clone(), record)));
                    Ok(())
                }
            }
        };
        self.packed(site).output(Action::Call(name.into(), Box::new(call)));
    }
}

impl Output {
    fn callback(&mut self, wanted: &str) -> Option<&mut Callback> {
        match &mut self.action {
            Action::Call(name, callback) if name == wanted => Some(callback),
            _ => None,
        }
    }

    fn effect(&self, batch: Batch, parcels: Vec<Parcel>) -> Effect {
        let wanted = if let Action::Print(count) = self.action { count } else { usize::MAX };
        let mut partitions = vec![Rows::default(); self.partitions];
        for parcel in parcels {
            let (rows, partition) = (parcel.body.packed(), &mut partitions[parcel.label.partition % self.partitions]);
            if partition.len() <= wanted {
                (0..parcel.rows()).for_each(|row| partition.push_from(&rows, row));
            }
        }
        match &self.action {
            Action::Print(_) => {
                let mut lines = partitions.iter().flat_map(Rows::iter).map(|row| text(row) + "\n");
                let shown: String = lines.by_ref().take(wanted).collect();
                let more = if lines.next().is_some() { "...\n" } else { "" };
                Effect::Print(format!("{RULE}\nTime: {} ms\n{RULE}\n{shown}{more}\n", batch.time))
            }
            Action::Save { prefix, suffix } => Effect::Save {
                folder: format!("{prefix}-{}{suffix}", batch.time).into(),
                parts: partitions.iter().map(lines).collect(),
            },
            Action::Call(name, _) => Effect::Call { name: name.clone(), batch, partitions },
        }
    }
}

fn lines(rows: &Rows) -> String {
    let mut lines = String::with_capacity(rows.bytes.len() * 2);
    rows.iter().for_each(|row| writeln!(lines, "{}", Value::of(row)).expect("a string takes any text"));
    lines
}

pub(crate) fn build(builder: &mut Builder, outputs: Vec<Output>, console: Console) -> Result<()> {
    let inputs = outputs.iter().map(|output| builder.edge(output.node)).collect::<Result<Vec<_>>>()?;
    // The sink is there even with no outputs, for what a checkpoint of an earlier program has left to do.
    let bundles = builder.gather_all(&inputs, 1);
    let sink = Outputs { outputs, console, is_checkpointed: false, waiting: Vec::new(), letters: Vec::new() };
    builder.graph.sink("(outputs)", bundles, Box::new(sink));
    Ok(())
}

struct Outputs {
    outputs: Vec<Output>,
    console: Console,
    is_checkpointed: bool,
    waiting: Vec<Effect>,
    letters: Vec<DeadLetter>,
}

impl Outputs {
    fn perform(&mut self, effects: Vec<Effect>) -> Result<()> {
        effects.into_iter().try_for_each(|effect| match effect {
            Effect::Print(lines) => self.console.print(lines.as_bytes()),
            Effect::Save { folder, parts } => {
                save(&folder, &parts).map_err(|error| Error::new(format!("cannot write {}: {error}", folder.display())))
            }
            Effect::Call { name, batch, partitions } => {
                match self.outputs.iter_mut().find_map(|output| output.callback(&name)) {
                    Some(callback) => (0..)
                        .zip(&partitions)
                        .try_for_each(|(partition, rows)| callback(batch, partition, rows, &mut self.letters)),
                    None if partitions.iter().all(Rows::is_empty) => Ok(()),
                    None => Err(Error::new(format!(
                        "the checkpoint holds batch {} for the callback \"{name}\", which the job no longer has",
                        batch.number
                    ))
                    .hint("put it back for one run that you stop with Ctrl-C, or discard the checkpoint with --fresh")),
                }
            }
        })
    }
}

/// A repeat replaces each file with the same bytes, and never shows part of one.
fn save(folder: &Path, parts: &[String]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let parts = parts.iter().enumerate().map(|(number, part)| (format!("part-{number:05}"), part.as_str()));
    for (name, contents) in parts.chain([("_SUCCESS".into(), "")]) {
        let hidden = folder.join(format!(".{name}"));
        let mut file = File::create(&hidden)?;
        file.write_all(contents.as_bytes())?;
        file.sync_all()?;
        fs::rename(hidden, folder.join(name))?;
    }
    // Only Unix can open a folder.
    [folder, &folder.join("..")].iter().filter(|_| cfg!(unix)).try_for_each(|folder| File::open(folder)?.sync_all())
}

pub(crate) fn to_prepared(work: &impl Serialize) -> Bytes {
    postcard::to_extend(work, vec![PREPARED_VERSION]).expect("plain data serializes").into()
}

pub(crate) fn from_prepared<T: DeserializeOwned>(data: &[u8]) -> Result<T> {
    let work = data.strip_prefix(&[PREPARED_VERSION]).and_then(|data| postcard::from_bytes(data).ok());
    work.ok_or_else(|| {
        Error::new("the checkpoint holds output in a form that this release cannot read")
            .hint("resume it with the release that wrote it")
    })
}

impl Sink<Bundle> for Outputs {
    fn guarantee(&self) -> Guarantee {
        let repeats = self.outputs.iter().any(|output| !matches!(output.action, Action::Save { .. }));
        if repeats { Guarantee::AtLeastOnce } else { Guarantee::ExactlyOnce }
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.is_checkpointed = run.checkpointed;
        Ok(())
    }

    fn write(&mut self, Bundle { batch, inputs }: Bundle) -> Result<()> {
        let due = self.outputs.iter().zip(inputs).filter(|(output, _)| batch.number.is_multiple_of(output.slide));
        let mut effects = due.map(|(output, parcels)| output.effect(batch, parcels)).collect();
        if self.is_checkpointed {
            self.waiting.append(&mut effects);
        }
        self.perform(effects)
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        let effects = std::mem::take(&mut self.waiting);
        Ok((!effects.is_empty()).then(|| to_prepared(&effects)))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        self.perform(from_prepared(&prepared.data)?)
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        std::mem::take(&mut self.letters)
    }
}
