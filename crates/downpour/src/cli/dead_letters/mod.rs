//! `downpour dead-letters`: lists the records that a job has set aside, while it runs or afterwards, and feeds
//! corrected ones back in.

mod feed;

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use downpour_engine::Error;
use downpour_engine::checkpoint::{Manifest, ObjectStorage, Storage};
use downpour_engine::dead_letter::{self, Kind, Order};
use downpour_gateway::insight::dead_letters::{Export, Filter, Letter, Page};

use super::client::{Server, Wanted, job_route, segment};
use super::execute::{DEFAULT_FOLDER, default_folder, place, remote};
use super::failure::Failure;
use super::job_file::name_of;
use super::print::{self, Output, counted, one_line};
use super::running;

/// The listing for people cuts a longer record short.
const RECORD_BYTES_SHOWN: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's file, its name, or its checkpoint folder or URL
    #[arg(required_unless_present = "checkpoint")]
    job: Option<PathBuf>,

    /// The folder or URL that the job was given, if any
    #[arg(long, value_name = "PLACE", value_parser = place)]
    checkpoint: Option<PathBuf>,

    #[command(flatten)]
    server: Server,

    /// Only the late ones, or only the bad ones
    #[arg(long, value_parser = ["late", "bad"])]
    kind: Option<String>,

    /// Only those that this input, query or output set aside
    #[arg(long, value_name = "NAME")]
    by: Option<String>,

    /// Only those with this text in their record, reason or partition
    #[arg(long, value_name = "TEXT")]
    contains: Option<String>,

    /// Only those that have not been fed back
    #[arg(long)]
    pending: bool,

    /// Print one JSON object a line, with each record in full
    #[arg(long)]
    json: bool,

    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,

    #[command(flatten)]
    feeding: feed::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let given = arguments.checkpoint.as_ref().or(arguments.job.as_ref()).expect("one of them is required");
    let is_place = arguments.checkpoint.is_some() || holds_a_job(given) || remote(given)?.is_some();
    if let Some(file) = &arguments.feeding.feed {
        let corrections = feed::read(file)?;
        let stored = is_place.then(|| open(arguments, given)).transpose()?.and_then(|(storage, _)| storage);
        let manifest = stored.map(|storage| Manifest::latest(&*storage)).transpose()?.flatten();
        let name = manifest.map_or_else(|| name_of(given), |manifest| Ok(manifest.job))?;
        let client = arguments.server.find(Wanted::Job(&name))?;
        return arguments.feeding.send(&client, &name, &corrections, arguments.json);
    }
    let is_elsewhere = || !folder_of(given).is_ok_and(|folder| folder.is_dir()) && running::has_server();
    if !is_place && (arguments.server.given().is_some() || is_elsewhere()) {
        return list_from_server(arguments, &name_of(given)?);
    }
    let (storage, location) = open(arguments, given)?;
    let (mut listing, filter) = (Listing::new(arguments), arguments.filter());
    if let Some(storage) = &storage {
        dead_letter::list(&**storage, Order::OldestFirst, |entry| {
            let letter = Letter::from(entry);
            !filter.admits(&letter) || listing.add(&letter)
        })?;
    }
    listing.end(&location)?;
    if storage.is_none() {
        print::note("hint: if the job was given a --checkpoint, name that folder");
    }
    Ok(())
}

/// The job's storage, if it has left any, and where that is.
fn open(arguments: &Arguments, given: &Path) -> Result<(Option<Arc<dyn Storage>>, String), Failure> {
    if let Some(url) = remote(given)? {
        let storage = url.open_to_read(Arc::new(|message| print::note(message)))?;
        Manifest::latest(&*storage)?.ok_or_else(|| Error::new(format!("there is no checkpoint at {url}")))?;
        let location = storage.location();
        return Ok((Some(storage), location));
    }
    let folder = match &arguments.checkpoint {
        Some(folder) if !folder.is_dir() => {
            return Err(Error::new(format!("there is no checkpoint folder {}", folder.display())).into());
        }
        Some(folder) => folder.clone(),
        None => folder_of(given)?,
    };
    let storage = folder.is_dir().then(|| ObjectStorage::shared_folder(&folder)).transpose()?;
    Ok((storage.map(|storage| Arc::new(storage) as _), folder.display().to_string()))
}

fn list_from_server(arguments: &Arguments, job: &str) -> Result<(), Failure> {
    let (client, mut letters, mut after) = (arguments.server.find(Wanted::Job(job))?, Vec::new(), None::<String>);
    loop {
        let query = query_string([
            ("kind", arguments.kind.as_deref()),
            ("by", arguments.by.as_deref()),
            ("contains", arguments.contains.as_deref()),
            ("pending", arguments.pending.then_some("true")),
            ("limit", Some("5000")),
            ("after", after.as_deref()),
        ]);
        let page: Page = client.get(&job_route(job, &format!("/dead-letters?{query}")))?;
        letters.extend(page.letters);
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    let mut listing = Listing::new(arguments);
    letters.iter().rev().all(|letter| listing.add(letter));
    listing.end(&format!("{job} at {}", client.url()))
}

fn query_string<const N: usize>(parameters: [(&str, Option<&str>); N]) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", segment(value?))));
    given.collect::<Vec<_>>().join("&")
}

impl Arguments {
    fn filter(&self) -> Filter {
        let kind = self.kind.as_ref().map(|kind| if kind == "late" { Kind::Late } else { Kind::Bad });
        Filter { kind, by: self.by.clone(), contains: self.contains.clone(), pending: self.pending }
    }
}

/// Dead letters on their way to standard output.
struct Listing {
    output: BufWriter<Output>,
    /// `None` for people.
    form: Option<Export>,
    written: io::Result<()>,
    count: usize,
}

impl Listing {
    fn new(arguments: &Arguments) -> Self {
        let form = arguments.json.then_some(Export::Jsonl).or(arguments.csv.then_some(Export::Csv));
        let mut output = BufWriter::new(Output::new());
        Self {
            written: output.write_all(form.map(Export::start).unwrap_or_default().as_bytes()),
            output,
            form,
            count: 0,
        }
    }

    /// Returns whether to go on.
    fn add(&mut self, letter: &Letter) -> bool {
        let text = self.form.map_or_else(|| as_text(letter), |form| form.row(letter));
        (self.written, self.count) = (self.output.write_all(text.as_bytes()), self.count + 1);
        self.written.is_ok()
    }

    fn end(mut self, location: &str) -> Result<(), Failure> {
        self.written.and_then(|()| self.output.flush()).map_err(Failure::output)?;
        print::note(format!("{} in {location}", counted(self.count, "dead letter")));
        Ok(())
    }
}

fn holds_a_job(folder: &Path) -> bool {
    ["manifests", "latest-run-dead-letters"].iter().any(|inner| folder.join(inner).is_dir())
}

fn folder_of(job: &Path) -> Result<PathBuf, Failure> {
    let named = default_folder(&job.to_string_lossy());
    if holds_a_job(job) {
        return Ok(job.to_owned());
    }
    if job.is_file() {
        return Ok(default_folder(&name_of(job)?));
    }
    if named.is_dir() {
        return Ok(named);
    }
    let known = std::fs::read_dir(DEFAULT_FOLDER).into_iter().flatten().flatten();
    let known: Vec<String> = known.map(|folder| folder.file_name().to_string_lossy().into_owned()).collect();
    let hint = match downpour_formats::nearest(&job.to_string_lossy(), known.iter().map(String::as_str)) {
        Some(near) => format!("did you mean \"{near}\"?"),
        None => "a run without checkpoints that had no dead letters leaves nothing behind".to_owned(),
    };
    let message = format!("{} is not a script, a checkpoint folder or a job in {DEFAULT_FOLDER}", job.display());
    Err(Failure::Usage(Error::new(message).hint(hint)))
}

fn as_text(letter: &Letter) -> String {
    let (bytes, mut record) = (letter.bytes(), String::new());
    for piece in bytes[..bytes.len().min(RECORD_BYTES_SHOWN)].utf8_chunks() {
        let _ = write!(record, "{}{}", one_line(piece.valid()), piece.invalid().escape_ascii());
    }
    if bytes.len() > RECORD_BYTES_SHOWN {
        let _ = write!(record, "… ({} bytes in all)", bytes.len());
    }
    let origin = letter.partition.as_ref().zip(letter.line).map(|(partition, line)| format!("{partition}:{line}: "));
    let (kind, state) = (letter.kind_name(), if letter.fed_back { " (fed back)" } else { "" });
    let head = format!("{}{kind} in {}{state}: {}", origin.unwrap_or_default(), letter.by, letter.reason);
    format!("{}\n  {record}\n", one_line(&head))
}
