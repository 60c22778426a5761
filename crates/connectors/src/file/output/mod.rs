//! FileOutput. Rows go to hidden files, which a rename publishes once their checkpoint is durable,
//! so recovery may repeat a rename but never a write.
//!
//! A file that stays open across checkpoints is a *log*, made durable up to its length at each. Recovery never goes on
//! with one, as a stale process might too: it publishes a copy of the part that the checkpoint covers.

mod folders;
mod names;
mod open_file;
mod prepared;
mod publish;
mod shelf;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{Guarantee, Result, Sink};
use downpour_formats::{Format, Properties, PropertyError};

use super::Location;
use crate::{MakeEncoder, Output, OutputSpec, Records, positive};
use folders::Template;
use names::Names;
use open_file::OpenFile;
use prepared::{Batch, Form, Staged};
use publish::Publisher;
use shelf::{Save, Shelf};

/// How long a file stays open if only its size is limited.
const ROLL_INTERVAL_DEFAULT: Duration = Duration::from_secs(3600);
/// A remote file waits on the local disk until it is closed, and S3 copies at most 5 GiB in one request.
const REMOTE_ROLL_BYTES_DEFAULT: u64 = 1 << 30;
const REMOTE_ROLL_BYTES_MAX: u64 = 4 << 30;
const OPEN_FOLDERS_DEFAULT: u64 = 64;
/// What the open files together may hold in memory, as Parquet's do until a row group is full.
const HELD_BYTES_MAX: usize = 256 << 20;

/// When a file is closed.
struct Rolling {
    bytes: u64,
    /// Zero closes it at every checkpoint.
    interval: Duration,
    open_files_max: usize,
}

impl Rolling {
    fn new(properties: &mut Properties, is_remote: bool) -> Result<Self, PropertyError> {
        let (bytes, interval) = (properties.bytes("rollSize")?, properties.duration("rollInterval")?);
        match bytes {
            Some(0) => return Err(properties.invalid("rollSize", "must be 1 byte or more")),
            Some(bytes) if is_remote && bytes > REMOTE_ROLL_BYTES_MAX => {
                return Err(properties.invalid("rollSize", "must be at most 4GiB on S3 and HDFS"));
            }
            _ => {}
        }
        Ok(Self {
            bytes: bytes.unwrap_or(if is_remote { REMOTE_ROLL_BYTES_DEFAULT } else { u64::MAX }),
            interval: interval.or(bytes.map(|_| ROLL_INTERVAL_DEFAULT)).unwrap_or_default(),
            open_files_max: positive(properties, "maxOpenFolders")?.map_or(OPEN_FOLDERS_DEFAULT, u64::from) as usize,
        })
    }
}

pub(crate) fn output(spec: &OutputSpec, properties: &mut Properties) -> Result<Output, PropertyError> {
    let location = Location::new(properties)?;
    if matches!(&location, Location::Local(path) if path == "-") {
        let error = properties.invalid("path", "must be a folder");
        return Err(error.with_hint("SINK ConsoleOutput writes to standard output"));
    }
    let template = Template::new(properties, spec)?;
    let sink = FileOutput {
        rolling: Rolling::new(properties, matches!(location, Location::Remote(_)))?,
        location,
        stream: spec.stream.into(),
        format: Arc::clone(spec.format),
        has_folders: template.is_some(),
        notify: Arc::new(|_| {}),
        opened: None,
        open: BTreeMap::new(),
        closed: Vec::new(),
        writes: 0,
        is_ending: false,
        has_warned: false,
    };
    let format = Arc::clone(spec.format);
    let encoder: MakeEncoder = Arc::new(move || {
        let encoder = format.container().map_or_else(|| format.encoder(), |container| container.row_encoder());
        match &template {
            Some(template) => template.around(encoder),
            None => encoder,
        }
    });
    Ok(Output { sink: Box::new(sink), encoder, uses_serde: true })
}

struct FileOutput {
    location: Location,
    stream: String,
    format: Arc<dyn Format>,
    rolling: Rolling,
    /// Whether each record starts with its folder.
    has_folders: bool,
    notify: Notify,
    opened: Option<Opened>,
    /// By folder.
    open: BTreeMap<String, OpenFile>,
    /// The durable files that no checkpoint holds yet. Their published names are so far only their folders.
    closed: Vec<Staged>,
    writes: u64,
    is_ending: bool,
    has_warned: bool,
}

struct Opened {
    shelf: Arc<Shelf>,
    names: Names,
    publisher: Publisher,
    is_checkpointed: bool,
    /// The staged files of this process that have not been published.
    unpublished: HashSet<String>,
}

impl Opened {
    fn stage(&mut self) -> String {
        let name = self.names.next_staged();
        self.unpublished.insert(name.clone());
        name
    }
}

fn opened(opened: &mut Option<Opened>) -> &mut Opened {
    opened.as_mut().expect("the engine opens a sink first")
}

impl FileOutput {
    /// Adds the records that end at `ends` of `bytes` to a folder's files.
    fn append(&mut self, folder: &str, bytes: &[u8], mut ends: &[u32]) -> Result<()> {
        let mut start = 0;
        while start < bytes.len() {
            if !self.open.contains_key(folder) {
                self.make_room()?;
                let opened = opened(&mut self.opened);
                let may_upload_early = self.rolling.interval.is_zero() && !self.has_folders;
                let file = OpenFile::new(opened.stage(), &opened.shelf, &self.format, may_upload_early)?;
                self.open.insert(folder.into(), file);
            }
            let file = self.open.get_mut(folder).expect("it was just opened");
            // The record that reaches the limit is the file's last.
            let room = self.rolling.bytes.saturating_sub(file.length());
            let short = ends.partition_point(|&end| u64::from(end) - (start as u64) < room);
            let end = ends.get(short).map_or(bytes.len(), |&end| end as usize);
            file.last_write = self.writes;
            file.write(&bytes[start..end]).map_err(|error| opened(&mut self.opened).shelf.write_failed(&error))?;
            (start, ends) = (end, ends.get(short + 1..).unwrap_or_default());
            if file.length() >= self.rolling.bytes {
                self.settle(&[folder.into()], false)?;
            }
        }
        Ok(())
    }

    fn make_room(&mut self) -> Result<()> {
        if self.open.len() < self.rolling.open_files_max {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            (self.notify)(&format!(
                "warning: output \"{}\" writes to more than {} folders at once, so it closes files early; \
                 if they come out too small, raise the property \"maxOpenFolders\"",
                self.stream, self.rolling.open_files_max
            ));
        }
        let oldest = self.open.iter().min_by_key(|(_, file)| file.last_write).map(|(folder, _)| folder.clone());
        self.settle(oldest.as_slice(), false)
    }

    /// Closes the files of `folders` and makes them durable. With `saves_logs`, what the others hold is made so too.
    fn settle(&mut self, folders: &[String], saves_logs: bool) -> Result<()> {
        let opened = opened(&mut self.opened);
        let (shelf, mut saves) = (Arc::clone(&opened.shelf), Vec::<Save>::new());
        for (folder, mut file) in folders.iter().filter_map(|folder| self.open.remove_entry(folder)) {
            let is_saved = file.finish_early_upload();
            let (save, log) = file.close(&shelf, || opened.stage())?;
            self.closed.push(Staged { name: save.name.clone(), published: folder, form: Form::Whole { log } });
            saves.extend((!is_saved).then_some(save));
        }
        for file in self.open.values_mut().filter(|_| saves_logs) {
            saves.extend(file.cut().map_err(|error| shelf.write_failed(&error))?);
        }
        shelf.save(&saves, opened.is_checkpointed)
    }

    fn bound_memory(&mut self) -> Result<()> {
        while self.open.values().map(OpenFile::held_bytes).sum::<usize>() > HELD_BYTES_MAX {
            let largest = self.open.values_mut().max_by_key(|file| file.held_bytes()).expect("something holds it");
            largest.release().map_err(|error| opened(&mut self.opened).shelf.write_failed(&error))?;
        }
        Ok(())
    }
}

impl Sink<Records> for FileOutput {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.notify = Arc::clone(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        let shelf = Arc::new(Shelf::new(&self.location, &self.notify)?);
        let names = Names::new(run, &self.stream, self.format.extension());
        shelf.make()?;
        names.refuse_other_runs(&shelf, self.has_folders)?;
        shelf.probe(&names.probe())?;
        let (publisher, unpublished) = (Publisher::new(&shelf, &self.notify), HashSet::new());
        self.opened = Some(Opened { shelf, names, publisher, is_checkpointed: run.checkpointed, unpublished });
        Ok(())
    }

    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        let Opened { shelf, names, publisher, .. } = opened(&mut self.opened);
        names.generation = generation;
        publisher.recover(names)?;
        if run.worker.index == 0 { shelf.discard(&names.staged_prefix(), |name| names.is_older(name)) } else { Ok(()) }
    }

    fn write(&mut self, records: Records) -> Result<()> {
        self.writes += 1;
        if self.has_folders {
            for (folder, (bytes, ends)) in folders::sort(&records) {
                self.append(&String::from_utf8_lossy(folder), &bytes, &ends)?;
            }
        } else {
            self.append("", &records.bytes, &records.ends)?;
        }
        self.bound_memory()
    }

    fn due(&self) -> Option<Instant> {
        let oldest = self.open.values().map(|file| file.opened_at).min();
        oldest.filter(|_| !self.rolling.interval.is_zero())?.checked_add(self.rolling.interval)
    }

    fn ending(&mut self) {
        self.is_ending = true;
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        let is_due = |file: &OpenFile| self.is_ending || file.opened_at.elapsed() >= self.rolling.interval;
        let due: Vec<String> =
            self.open.iter().filter(|(_, file)| is_due(file)).map(|(name, _)| name.clone()).collect();
        self.settle(&due, true)?;
        let mut files = std::mem::take(&mut self.closed);
        files.extend(self.open.iter().map(|(folder, file)| file.as_log(folder)));
        let (opened, mut counts) = (opened(&mut self.opened), HashMap::<String, usize>::new());
        for file in &mut files {
            let count = counts.entry(folders::likeness(&file.published)).or_default();
            file.published = crate::remote::join(&file.published, &opened.names.published(checkpoint, *count));
            *count += 1;
        }
        Ok((!files.is_empty()).then(|| Batch { folder: opened.shelf.address.clone(), files }.encode()))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let Opened { publisher, unpublished, .. } = opened(&mut self.opened);
        publisher.commit(Batch::decode(&prepared.data)?, unpublished)
    }
}

impl Drop for FileOutput {
    fn drop(&mut self) {
        self.open.clear();
        // With checkpoints, the next start publishes or discards them.
        if let Some(opened) = self.opened.take().filter(|it| !it.is_checkpointed && !it.unpublished.is_empty()) {
            opened.shelf.stop_waiting();
            let _ = opened.unpublished.iter().try_for_each(|name| opened.shelf.remove(name));
        }
    }
}
