//! `downpour dead-letters`: lists the records that a job has set aside, while it runs or afterwards.

use std::fmt::Write as _;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use downpour_engine::Error;
use downpour_engine::checkpoint::{Manifest, ObjectStorage, Storage};
use downpour_engine::dead_letter::{self, DeadLetter, Kind};
use serde::Serialize;

use super::execute::{DEFAULT_FOLDER, default_folder, place, remote};
use super::failure::Failure;
use super::print::{self, Output, one_line};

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

    /// Print one JSON object a line, with each record in full
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    kind: Kind,
    by: &'a str,
    partition: Option<&'a str>,
    line: Option<u64>,
    reason: &'a str,
    record: &'a str,
    /// The exact bytes, where `record` cannot give them.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_hex: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let given = arguments.checkpoint.as_ref().or(arguments.job.as_ref());
    if let Some(url) = given.map(|given| remote(given)).transpose()?.flatten() {
        let storage = url.open_to_read(Arc::new(|message| print::note(message)))?;
        Manifest::latest(&*storage)?.ok_or_else(|| Error::new(format!("there is no checkpoint at {url}")))?;
        return list(Some(&*storage), &storage.location(), arguments);
    }
    let folder = match (&arguments.checkpoint, &arguments.job) {
        (Some(folder), _) if !folder.is_dir() => {
            return Err(Error::new(format!("there is no checkpoint folder {}", folder.display())).into());
        }
        (Some(folder), _) => folder.clone(),
        (None, job) => folder_of(job.as_deref().unwrap_or(Path::new("")))?,
    };
    let storage = folder.is_dir().then(|| ObjectStorage::shared_folder(&folder)).transpose()?;
    list(storage.as_ref().map(|storage| storage as _), &folder.display().to_string(), arguments)
}

fn list(storage: Option<&dyn Storage>, location: &str, arguments: &Arguments) -> Result<(), Failure> {
    let (mut output, mut written, mut count) = (BufWriter::new(Output::new()), Ok(()), 0);
    if let Some(storage) = storage {
        dead_letter::read(storage, |letter| {
            written = output.write_all(if arguments.json { as_json(&letter) } else { as_text(&letter) }.as_bytes());
            count += 1;
            written.is_ok()
        })?;
    }
    written.and_then(|()| output.flush()).map_err(Failure::output)?;
    print::note(format!("{count} dead letter{} in {location}", if count == 1 { "" } else { "s" }));
    if storage.is_none() {
        print::note("hint: if the job was given a --checkpoint, name that folder");
    }
    Ok(())
}

fn folder_of(job: &Path) -> Result<PathBuf, Failure> {
    let named = default_folder(&job.to_string_lossy());
    let holds_a_job = ["manifests", "latest-run-dead-letters"].iter().any(|inner| job.join(inner).is_dir());
    if holds_a_job {
        return Ok(job.to_owned());
    }
    if job.is_file() && super::flux::is_flux(job) {
        return Ok(default_folder(&downpour_topology::flux::job_name(job).map_err(Failure::Usage)?));
    }
    #[cfg(feature = "cql")]
    if job.is_file() {
        return Ok(default_folder(&job_name(job)?));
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

/// Parsing is enough, so the script's variables need no values.
#[cfg(feature = "cql")]
fn job_name(path: &Path) -> Result<String, Failure> {
    use downpour_cql_syntax::ast::StatementKind;

    let text = super::job_file::read(path)?;
    let statements = downpour_cql_syntax::parse(&text)
        .map_err(|error| downpour_cql::ScriptErrors(vec![error.render(&path.to_string_lossy(), &text)]))?;
    Ok(match statements.into_iter().next_back().map(|statement| statement.kind) {
        Some(StatementKind::Submit { name, .. }) => name.text,
        _ => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    })
}

fn as_json(letter: &DeadLetter) -> String {
    let hex = |_| letter.record.iter().map(|byte| format!("{byte:02x}")).collect();
    let listed = Listed {
        kind: letter.kind,
        by: &letter.by,
        partition: letter.origin.as_ref().map(|(partition, _)| partition.as_str()),
        line: letter.origin.as_ref().map(|&(_, line)| line),
        reason: &letter.reason,
        record: &String::from_utf8_lossy(&letter.record),
        record_hex: str::from_utf8(&letter.record).err().map(hex),
    };
    serde_json::to_string(&listed).expect("plain data serializes") + "\n"
}

fn as_text(letter: &DeadLetter) -> String {
    let mut record = String::new();
    for piece in letter.record[..letter.record.len().min(RECORD_BYTES_SHOWN)].utf8_chunks() {
        let _ = write!(record, "{}{}", one_line(piece.valid()), piece.invalid().escape_ascii());
    }
    if letter.record.len() > RECORD_BYTES_SHOWN {
        let _ = write!(record, "… ({} bytes in all)", letter.record.len());
    }
    let origin = letter.origin.as_ref().map(|(partition, line)| format!("{partition}:{line}: ")).unwrap_or_default();
    let kind = if letter.kind == Kind::Late { "late" } else { "bad" };
    format!("{}\n  {record}\n", one_line(&format!("{origin}{kind} in {}: {}", letter.by, letter.reason)))
}
