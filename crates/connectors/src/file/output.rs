//! FileOutput. Rows go to a hidden file, which a rename publishes once its checkpoint is durable,
//! so recovery may repeat a rename but never a write.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{Error, Guarantee, Result, Sink};
use downpour_formats::{Format, Properties, PropertyError};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{failed, local_path};
use crate::{Records, stored};

const BUFFER_BYTES: usize = 64 << 10;
const LABEL_CHARS_MAX: usize = 40;

pub(crate) struct FileOutput {
    folder: PathBuf,
    /// The output's name, fit for a file name.
    label: String,
    extension: String,
    preamble: Vec<u8>,
    run: Option<Run>,
    generation: u64,
    files_staged: u64,
    writing: Option<(String, BufWriter<File>)>,
    /// The staged files of this process that have not been published.
    unpublished: Vec<String>,
}

/// A prepared file, as the checkpoint holds it.
#[derive(Serialize, Deserialize)]
struct Rename {
    /// Absolute, to find the file even if the script names another folder by then.
    folder: String,
    staged: String,
    published: String,
}

impl FileOutput {
    pub fn new(properties: &mut Properties, stream: &str, format: &dyn Format) -> Result<Self, PropertyError> {
        let folder = local_path(properties)?;
        if folder == "-" {
            let error = properties.invalid("path", "must be a folder");
            return Err(error.with_hint("SINK ConsoleOutput writes to standard output"));
        }
        Ok(Self {
            folder: folder.into(),
            label: label(stream),
            extension: format.extension().to_owned(),
            preamble: format.preamble().unwrap_or_default(),
            run: None,
            generation: 0,
            files_staged: 0,
            writing: None,
            unpublished: Vec::new(),
        })
    }

    fn run(&self) -> &Run {
        self.run.as_ref().expect("the engine opens a sink first")
    }

    fn staged_prefix(&self) -> String {
        format!(".staged-{}-{}-", self.run().id, self.label)
    }

    fn names(&self) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names = fs::read_dir(&self.folder).and_then(|entries| entries.map(name).collect());
        names.map_err(|error| failed("list", &self.folder, &error))
    }

    fn stage(&mut self) -> Result<(String, BufWriter<File>)> {
        self.files_staged += 1;
        let worker = self.run().worker.index;
        let name = format!("{}{}-{worker}-{}", self.staged_prefix(), self.generation, self.files_staged);
        let file = File::create(self.folder.join(&name)).map_err(|error| self.write_failed(&error))?;
        self.unpublished.push(name.clone());
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        writer.write_all(&self.preamble).map_err(|error| self.write_failed(&error))?;
        Ok((name, writer))
    }

    fn write_failed(&self, error: &io::Error) -> Error {
        let failure = failed("write to the folder", &self.folder, error);
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                failure.hint("the disk is full: free some space and run the same command again")
            }
            _ => failure,
        }
    }
}

impl Sink<Records> for FileOutput {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.run = Some(run.clone());
        if self.folder.is_file() {
            let message = format!("{} is a file, but FileOutput writes to a folder", self.folder.display());
            return Err(Error::new(message).hint("give the path of a folder; it is made if it is missing"));
        }
        make_folder(&self.folder).map_err(|error| failed("make the folder", &self.folder, &error))?;
        let foreign = self.names()?.into_iter().filter(|name| run_of(name).is_some_and(|id| id != run.id)).min();
        if let Some(name) = foreign {
            let message =
                format!("the folder {} holds the output of another run, such as {name}", self.folder.display());
            return Err(Error::new(message).hint(
                "move or remove those files, or choose another folder; \
                 only a job that resumes from its checkpoint goes on with a run, and --fresh starts another",
            ));
        }
        let probe = self.folder.join(format!("{}probe-{}", self.staged_prefix(), run.worker.index));
        File::create(&probe).and_then(|_| fs::remove_file(&probe)).map_err(|error| self.write_failed(&error))
    }

    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        self.generation = generation;
        if run.worker.index != 0 {
            return Ok(());
        }
        let prefix = self.staged_prefix();
        let generation_of = |name: &str| name.strip_prefix(&prefix)?.split('-').next()?.parse::<u64>().ok();
        for name in self.names()? {
            if generation_of(&name).is_some_and(|staged_in| staged_in < generation) {
                // One that stays is hidden, and costs only space.
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
        Ok(())
    }

    fn write(&mut self, records: Records) -> Result<()> {
        if records.bytes.is_empty() {
            return Ok(());
        }
        let writing = self.writing.take().map_or_else(|| self.stage(), Ok)?;
        let (_, writer) = self.writing.insert(writing);
        writer.write_all(&records.bytes).map_err(|error| self.write_failed(&error))
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        let Some((staged, mut writer)) = self.writing.take() else { return Ok(None) };
        let synced = writer.flush().and_then(|()| {
            if self.run().checkpointed {
                // Recovery takes a staged file that is missing for one that was published.
                sync_folder(&self.folder)?;
            }
            writer.get_ref().sync_data()?;
            fs::metadata(self.folder.join(&staged))?;
            std::path::absolute(&self.folder)
        });
        let folder = synced.map_err(|error| self.write_failed(&error))?.to_string_lossy().into_owned();
        let Run { id, worker, .. } = self.run();
        let published = format!("part-{checkpoint:010}-{:03}-{}-{id}.{}", worker.index, self.label, self.extension);
        Ok(Some(stored::encode(&Rename { folder, staged, published })))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let rename: Rename = stored::decode(&prepared.data, "prepared output")?;
        let is_ours = self.unpublished.contains(&rename.staged);
        let former = Path::new(&rename.folder);
        let folder = if former.join(&rename.staged).exists() { former } else { &self.folder };
        let published = folder.join(&rename.published);
        match fs::rename(folder.join(&rename.staged), &published) {
            // An earlier process has published it, and its reader may have taken it away since.
            Err(error) if error.kind() == ErrorKind::NotFound && !is_ours => {}
            renamed => renamed.map_err(|error| failed("publish", &published, &error))?,
        }
        self.unpublished.retain(|name| *name != rename.staged);
        sync_folder(folder).map_err(|error| self.write_failed(&error))
    }
}

impl Drop for FileOutput {
    fn drop(&mut self) {
        self.writing = None;
        // With checkpoints, the next start publishes or discards them.
        if self.run.as_ref().is_some_and(|run| !run.checkpointed) {
            for name in &self.unpublished {
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
    }
}

/// Different streams get different labels, and none holds a `-` or a `.`.
fn label(stream: &str) -> String {
    let safe = |letter: char| if letter.is_alphanumeric() { letter } else { '_' };
    let label: String = stream.chars().take(LABEL_CHARS_MAX).map(safe).collect();
    if label == stream { label } else { format!("{label}_{:08x}", xxh3_64(stream.as_bytes()) as u32) }
}

/// The run that published a file of this name, if any did.
fn run_of(name: &str) -> Option<&str> {
    let fields: Vec<&str> = name.split('.').next()?.split('-').collect();
    match fields[..] {
        ["part", checkpoint, _worker, _label, run] if checkpoint.parse::<u64>().is_ok() => Some(run),
        _ => None,
    }
}

/// Makes a folder and its parents so that they survive a power cut.
fn make_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // Elsewhere a folder cannot be opened as a file, and the file system journals its entries.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
