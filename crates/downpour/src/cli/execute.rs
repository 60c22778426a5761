//! Runs a job in this process: chooses its checkpoint folder and address, and sees it to its end.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use downpour_cluster::MEMORY_BYTES_MIN;
use downpour_connectors::CheckpointUrl;
use downpour_engine::checkpoint::{ObjectStorage, Storage};
use downpour_engine::job::{Durability, Outcome};
use downpour_engine::state::KeyGroup;
use downpour_engine::{Graph, Job, JobHandle, Memory, Options};
use downpour_gateway::{About, Backend, Gateway, Listener, Scripts};

use super::failure::Failure;
use super::interrupt::Interrupt;
use super::print::{self, shell_word};
use super::progress::Progress;
use super::running::Announcement;
use super::security::{self, LocalKeys};
use super::{resuming, worker};

/// Holds a folder for each job, in the working directory.
pub const DEFAULT_FOLDER: &str = ".downpour";
pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

/// The options of `downpour run` that apply to any job.
#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
#[group(skip)]
#[non_exhaustive]
pub struct Settings {
    /// Threads to compute on; any number gives the same result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads)]
    pub threads: Option<NonZeroUsize>,

    /// Use about this much memory at most, such as 2GiB, and keep on disk the keyed state that does not fit [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub memory: Option<usize>,

    /// Keep that state in this local folder [default: spill, in the job's folder]
    #[arg(long, value_name = "FOLDER", requires = "memory")]
    pub spill: Option<PathBuf>,

    /// Keep checkpoints in this folder, or at this s3:// or hdfs:// URL, and resume from it [default: .downpour/NAME, if an input is endless]
    #[arg(long, value_name = "PLACE", value_parser = place)]
    pub checkpoint: Option<PathBuf>,

    /// Time between checkpoints, such as 200ms or 1m [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub checkpoint_interval: Option<Duration>,

    /// Discard the checkpoint and start from the beginning
    #[arg(long)]
    pub fresh: bool,

    /// Resume even though the job no longer has this state, input or output, and lose it; may be repeated
    #[arg(long, value_name = "NAME")]
    pub discard: Vec<String>,

    /// List what the job would keep, start anew and drop of its checkpoint; start nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Start from a copy of this savepoint, or of another job's checkpoint
    #[arg(long, value_name = "PLACE", value_parser = place)]
    pub from_savepoint: Option<PathBuf>,

    /// Answer queries over HTTP at HOST:PORT [default: 127.0.0.1:8080 or the next free port, if an input is endless]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub listen: Option<String>,

    /// Also answer Storm's DRPC clients, over Thrift, at HOST:PORT; they expect the port 3772
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub drpc: Option<String>,

    /// Go on answering queries after the input has ended, until Ctrl-C
    #[arg(long)]
    pub stay: bool,

    /// Start without reading, until the job is activated
    #[arg(long)]
    pub inactive: bool,

    /// Stop with an error at a bad record, rather than keep it as a dead letter
    #[arg(long)]
    pub fail_on_bad: bool,

    #[command(flatten)]
    pub(crate) security: security::Options,

    /// For a cluster: write what the job says of itself to this file, and start nothing.
    #[arg(long, hide = true)]
    pub(crate) describe: Option<PathBuf>,

    /// For a cluster: be the worker of the slot in this folder.
    #[arg(long, hide = true)]
    pub(crate) worker: Option<PathBuf>,

    /// Lets the job's web page explain scripts.
    #[arg(skip)]
    pub(crate) scripts: Option<Arc<dyn Scripts>>,
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= KeyGroup::COUNT);
    count.ok_or_else(|| format!("give a number from 1 to {}", KeyGroup::COUNT))
}

/// A size with its unit.
pub fn memory(text: &str) -> Result<usize, &'static str> {
    let bytes = downpour_formats::parse_bytes(text).and_then(|bytes| usize::try_from(bytes).ok());
    bytes.filter(|&bytes| bytes >= MEMORY_BYTES_MIN).ok_or("give 128MiB or more, with its unit, such as 512MiB or 2GiB")
}

/// A path or a URL. [`remote`] checks the latter, since an error from here would repeat it, password and all.
pub fn place(text: &str) -> Result<PathBuf, &'static str> {
    match text.strip_prefix("file://").unwrap_or(text) {
        "" => Err("give a folder"),
        path => Ok(path.into()),
    }
}

/// `None` for a folder on this machine.
pub fn remote(place: &Path) -> Result<Option<CheckpointUrl>, Failure> {
    place.to_str().filter(|text| text.contains("://")).map(CheckpointUrl::parse).transpose().map_err(Failure::Usage)
}

/// A length of time with its unit: a bare 5 could be meant as seconds or as milliseconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = downpour_formats::parse_duration(text).filter(|_| text.ends_with(char::is_alphabetic));
    parsed.filter(|time| time.as_millis() > 0).ok_or("give a time of 1ms or more with its unit, such as 200ms or 5s")
}

/// A port alone means loopback.
pub fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':').unwrap_or(("", text)) {
        (host, port) if port.parse::<u16>().is_err() || host.contains('/') => {
            Err("write it as HOST:PORT, such as 127.0.0.1:8080")
        }
        ("", port) => Ok(format!("127.0.0.1:{port}")),
        _ => Ok(text.to_owned()),
    }
}

/// Where a job keeps its checkpoints and dead letters unless told otherwise. No name leads out of [`DEFAULT_FOLDER`].
pub fn default_folder(job: &str) -> PathBuf {
    let safe = |(index, letter): (usize, char)| match letter {
        _ if letter.is_alphanumeric() || "_-".contains(letter) || letter == '.' && index > 0 => letter.to_string(),
        _ => letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
    };
    Path::new(DEFAULT_FOLDER).join(job.char_indices().map(safe).collect::<String>())
}

/// Opens a checkpoint that other processes may be using.
pub fn shared_storage(place: &Path) -> Result<Arc<dyn Storage>, Failure> {
    Ok(match remote(place)? {
        Some(url) => url.open(Arc::new(|message| print::note(message)))?,
        None => Arc::new(ObjectStorage::shared_folder(place)?),
    })
}

/// Does with a job what the settings ask for, which is usually to run it to its end.
pub fn execute(graph: Graph, settings: &Settings) -> Result<(), Failure> {
    super::logging::set_job(graph.name());
    match (&settings.describe, &settings.worker) {
        (Some(file), _) => worker::describe(&graph, file),
        (_, Some(slot)) => worker::work(graph, slot, settings),
        _ if settings.dry_run => resuming::dry_run(&graph, &settings.folder(&graph)),
        _ => Started::new(graph, settings)?.finish().map(drop),
    }
}

impl Settings {
    /// Whether a nimbus or a supervisor has started this process.
    pub(super) fn is_for_cluster(&self) -> bool {
        self.describe.is_some() || self.worker.is_some()
    }

    fn folder(&self, graph: &Graph) -> PathBuf {
        self.checkpoint.clone().unwrap_or_else(|| default_folder(graph.name()))
    }

    /// `folder` is on this machine, and is the job's own.
    pub(super) fn options(&self, durability: Durability, folder: &Path) -> Options {
        let folder = self.spill.clone().unwrap_or_else(|| folder.join("spill"));
        Options {
            threads: self.threads.map_or_else(|| Options::default().threads, NonZeroUsize::get),
            durability,
            memory: self.memory.map(|bytes| Memory { bytes, folder }),
            stay: self.stay,
            paused: self.inactive,
            fails_on_bad: self.fail_on_bad,
            discard: self.discard.clone(),
            notify: Arc::new(|message| print::note(message)),
            ..Options::default()
        }
    }
}

/// A job under way, which Ctrl-C stops cleanly.
pub struct Started {
    job: Job,
    /// Holds the dead letters, and any checkpoints.
    folder: PathBuf,
    is_checkpointed: bool,
    stay: bool,
    serving: Option<(Option<Announcement>, Gateway)>,
    progress: Progress,
    interrupt: Interrupt,
}

impl Started {
    pub fn new(graph: Graph, settings: &Settings) -> Result<Self, Failure> {
        let is_service = !graph.is_bounded();
        let is_checkpointed = is_service || settings.checkpoint.is_some() || settings.from_savepoint.is_some();
        if !is_checkpointed && (settings.fresh || settings.checkpoint_interval.is_some()) {
            let flag = if settings.fresh { "--fresh" } else { "--checkpoint-interval" };
            print::note(format!("warning: {flag} has no effect: a job whose inputs all end needs --checkpoint for it"));
        }
        let listener = match &settings.listen {
            Some(address) => Some(Listener::bind(address)?),
            None => (is_service || settings.stay || settings.inactive || settings.drpc.is_some())
                .then(Listener::bind_default)
                .transpose()?,
        };
        let listener = listener.map(|listener| settings.security.guard_job(listener)).transpose()?;
        let drpc = settings.drpc.as_ref().map(|address| Listener::bind_for("--drpc", address)).transpose()?;

        let name = graph.name().to_owned();
        let folder = settings.folder(&graph);
        let durability = if is_checkpointed {
            let interval = settings.checkpoint_interval.unwrap_or(DEFAULT_INTERVAL);
            let storage = match remote(&folder)? {
                Some(_) => shared_storage(&folder)?,
                None => Arc::new(ObjectStorage::folder(&folder)?),
            };
            if let Some(savepoint) = &settings.from_savepoint {
                resuming::restore(savepoint, &*storage, &graph, settings)?;
            }
            Durability::Checkpoints { storage, interval, fresh: settings.fresh && settings.from_savepoint.is_none() }
        } else {
            Durability::None { dead_letters: Some(folder.clone()) }
        };
        let local = if remote(&folder)?.is_some() { default_folder(&name) } else { folder.clone() };
        let options = settings.options(durability, &local);
        let checkpoints = if is_checkpointed { folder.display().to_string() } else { String::new() };
        let about = About {
            description: worker::description(&graph).unwrap_or_default(),
            threads: options.threads,
            checkpoints,
        };

        let (interrupt, progress) = (Interrupt::watch(), Progress::new());
        let job = Job::start(graph, options)?;
        let (handle, shown) = (job.handle(), folder.display());
        interrupt.then(move || handle.stop());
        match job.resumed() {
            Some(resumed) if resumed.finished => print::note(format!(
                "{name} had finished at checkpoint {} in {shown}, so nothing is read; --fresh starts again",
                resumed.checkpoint
            )),
            Some(resumed) => print::note(format!(
                "resuming {name} from checkpoint {} in {shown}, after {} records",
                resumed.checkpoint, resumed.ledger.read
            )),
            None if is_checkpointed => print::note(format!("starting {name}, with checkpoints in {shown}")),
            None => {}
        }
        let backend = Backend::of_job(job.handle(), about).with_scripts(settings.scripts.clone());
        let serving = listener.map(|listener| serve(listener, drpc, &name, &job.handle(), backend)).transpose()?;
        Ok(Self { job, folder, is_checkpointed, stay: settings.stay, serving, progress, interrupt })
    }

    pub fn handle(&self) -> JobHandle {
        self.job.handle()
    }

    /// Where the job answers queries, if it does.
    pub fn url(&self) -> Option<String> {
        self.serving.as_ref().map(|(_, gateway)| gateway.url())
    }

    /// See [`Gateway::open_on`].
    pub fn open_ui_on(&self, link: &str) {
        self.serving.iter().for_each(|(_, gateway)| gateway.open_on(link));
    }

    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Waits for the job's end, showing its progress, and prints the ledger.
    pub fn finish(self) -> Result<Outcome, Failure> {
        self.finish_with(|| {})
    }

    /// Like [`Self::finish`], and calls `last_words` between the job's end and the ledger.
    pub fn finish_with(self, last_words: impl FnOnce()) -> Result<Outcome, Failure> {
        let Self { job, folder, is_checkpointed, stay, serving, progress, interrupt } = self;
        let (handle, resumed) = (job.handle(), job.resumed());
        let result = progress.show_during(&handle, stay, || job.wait()).map_err(Failure::from);
        drop(serving);
        last_words();

        let status = handle.status();
        let mut ledger = resumed.map(|resumed| resumed.ledger).unwrap_or_default();
        ledger += status.ledger;
        let ending = match &result {
            Ok(Outcome { finished: true, .. }) => "finished",
            Ok(_) => "stopped",
            Err(Failure::OutputClosed) => "stopped, as standard output was closed,",
            Err(_) => "failed",
        };
        if let Ok(outcome) = &result {
            ledger = outcome.ledger;
            if ledger.late + ledger.bad > 0 {
                let folder = folder.display().to_string();
                print::note(format!("to see the late and bad records: downpour dead-letters {}", shell_word(&folder)));
            }
            if !outcome.finished && interrupt.has_come() {
                print::note(if is_checkpointed {
                    "the checkpoint holds the open windows: running the job again goes on from here"
                } else {
                    "the input was not read to its end, and open windows were not written"
                });
            }
        }
        progress.print_ledger(ending, ledger, status.ledger.read);
        result
    }
}

fn serve(
    (listener, keys): (Listener, LocalKeys),
    drpc: Option<Listener>,
    name: &str,
    job: &JobHandle,
    backend: Backend,
) -> Result<(Option<Announcement>, Gateway), Failure> {
    let views = job.views().into_iter().map(|view| view.name).collect();
    let gateway = Gateway::start(listener, backend)?;
    let announcement = Announcement::make(name, &gateway.url(), views, keys).inspect_err(|error| {
        print::note(format!("warning: other commands will need --server, as this job cannot be listed: {error}"));
    });
    let drpc = drpc.map(|drpc| gateway.serve_drpc(drpc)).transpose()?;
    if let Some(address) = drpc.filter(|address| !address.ip().is_loopback()) {
        print::note(format!("calls to {address} need a login, except to the functions that --open-drpc names"));
    }
    drpc.into_iter().for_each(|address| print::note(format!("answering DRPC over Thrift at {address}")));
    print::note(format!("answering queries at {}", gateway.url()));
    Ok((announcement.ok(), gateway))
}
