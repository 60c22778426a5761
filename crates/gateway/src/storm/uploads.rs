//! Jars that arrive in chunks, and the files of their shell components.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use downpour_cluster::Control;
use downpour_cluster::artifact::{ENTRIES_MAX, PACKED_BYTES_MAX, UNPACKED_BYTES_MAX};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::Caller;
use crate::backend::unwritable;
use crate::wire::Refusal;

/// The folder in a jar that Storm unpacks, and runs programs in.
pub const RESOURCES: &str = "resources";
const UPLOADS_MAX: usize = 16;
const UNUSED_TIME_MAX: Duration = Duration::from_secs(600);
const JAR: &str = "jar";

/// They belong to this process, and go with it.
#[derive(Default)]
pub struct Uploads(Mutex<HashMap<String, Upload>>);

struct Upload {
    owner: String,
    folder: Arc<TempDir>,
    bytes: u64,
    stage: Stage,
    used: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Arriving,
    Whole,
    /// Kept in case it is submitted again, unless its place is needed.
    Submitted,
}

impl Uploads {
    /// Returns the upload's location.
    pub fn begin(&self, caller: &Caller, control: &Control) -> Result<String, Refusal> {
        let folder = Arc::new(control.scratch()?);
        File::create(folder.path().join(JAR)).map_err(unwritable)?;
        let mut uploads = self.0.lock();
        let is_full = uploads.len() >= UPLOADS_MAX;
        uploads.retain(|_, upload| {
            upload.used.elapsed() < UNUSED_TIME_MAX && !(is_full && upload.stage == Stage::Submitted)
        });
        if uploads.len() >= UPLOADS_MAX {
            let message = format!("{UPLOADS_MAX} other uploads are under way; try again in a few minutes");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        let location = format!(
            "stormjar-{}.jar",
            folder.path().file_name().unwrap_or_default().to_string_lossy().trim_start_matches('.')
        );
        let upload =
            Upload { owner: caller.name.clone(), folder, bytes: 0, stage: Stage::Arriving, used: Instant::now() };
        uploads.insert(location.clone(), upload);
        Ok(location)
    }

    pub fn append(&self, caller: &Caller, location: &str, chunk: &[u8]) -> Result<(), Refusal> {
        let appended = self.with(caller, location, true, |upload| {
            upload.bytes += chunk.len() as u64;
            if upload.bytes > PACKED_BYTES_MAX {
                return Err(Refusal::invalid(format!("a jar may have {} GiB", PACKED_BYTES_MAX >> 30)));
            }
            let jar = File::options().append(true).open(upload.folder.path().join(JAR));
            jar.and_then(|mut jar| jar.write_all(chunk)).map_err(unwritable)
        })?;
        // With a chunk missing it must never be finished.
        appended.inspect_err(|_| drop(self.0.lock().remove(location)))
    }

    pub fn finish(&self, caller: &Caller, location: &str) -> Result<(), Refusal> {
        self.with(caller, location, true, |upload| upload.stage = Stage::Whole)
    }

    /// Writes the jar's [`RESOURCES`] into an empty folder, under that name.
    pub fn unpack(&self, caller: &Caller, location: &str, into: &Path) -> Result<(), Refusal> {
        let folder = self.with(caller, location, false, |upload| {
            upload.stage = Stage::Submitted;
            Arc::clone(&upload.folder)
        })?;
        fs::create_dir(into.join(RESOURCES)).map_err(unwritable)?;
        let jar = File::open(folder.path().join(JAR)).map_err(unwritable)?;
        unzip(jar, into).map_err(|error| Refusal::invalid(format!("the jar cannot be unpacked: {error}")))
    }

    fn with<T>(
        &self,
        caller: &Caller,
        location: &str,
        is_arriving: bool,
        work: impl FnOnce(&mut Upload) -> T,
    ) -> Result<T, Refusal> {
        let mut uploads = self.0.lock();
        let is_meant =
            |upload: &&mut Upload| upload.owner == caller.name && (upload.stage == Stage::Arriving) == is_arriving;
        let Some(upload) = uploads.get_mut(location).filter(is_meant) else {
            let stage = if is_arriving { "open" } else { "finished" };
            return Err(Refusal::invalid(format!(
                "you have no {stage} upload {location:?} at this nimbus; upload the jar again"
            )));
        };
        upload.used = Instant::now();
        Ok(work(upload))
    }
}

fn unzip(jar: File, into: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(io::BufReader::new(jar))?;
    let (mut files, mut room) = (0, UNPACKED_BYTES_MAX);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = entry.enclosed_name().ok_or_else(|| io::Error::other("an entry leads out of its folder"))?;
        // The name may still hold `..`, which stays within the jar but not within this folder.
        if !name.starts_with(RESOURCES) || name.iter().any(|part| part == "..") || entry.is_dir() {
            continue;
        }
        if entry.is_symlink() {
            return Err(io::Error::other(format!("{name:?} is a link")));
        }
        files += 1;
        let size = entry.size();
        room = room.checked_sub(size).filter(|_| files <= ENTRIES_MAX).ok_or_else(|| {
            io::Error::other(format!("it holds more than {ENTRIES_MAX} files or {} GiB", UNPACKED_BYTES_MAX >> 30))
        })?;
        let path = into.join(name);
        fs::create_dir_all(path.parent().unwrap_or(into))?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o644 | entry.unix_mode().unwrap_or(0) & 0o111);
        // One byte more, so that the entry is read to its end, where its checksum is compared.
        if io::copy(&mut (&mut entry).take(size + 1), &mut options.write(true).create(true).truncate(true).open(path)?)?
            != size
        {
            return Err(io::Error::other("an entry does not have its stated size"));
        }
    }
    Ok(())
}
