//! The files. A worker appends to its own, so that it needs no supervisor to go on logging.
//!
//! A file that has grown too large is emptied, after its end has been copied to one named for the place in the log at
//! which it ends: `worker-0.log` goes on from `worker-0.log.16777300`. What is written in between is lost.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;

use super::LogText;

/// The most that one read gives.
pub(super) const PIECE_BYTES: u64 = 256 << 10;
/// What a read gives that does not say where to start.
const TAIL_BYTES: u64 = 64 << 10;
/// How long a log stays after its last line, if its job has left the host.
const KEPT_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// The logs on one host.
pub struct Logs {
    folder: PathBuf,
    file_bytes_max: u64,
    /// Keeps readers out while a file is emptied.
    turning: Mutex<()>,
}

impl Logs {
    /// Each worker has two files in `folder`, of about `file_bytes_max` each.
    pub fn new(folder: PathBuf, file_bytes_max: u64) -> Self {
        Self { folder, file_bytes_max, turning: Mutex::new(()) }
    }

    fn path(&self, job: &str, worker: usize) -> PathBuf {
        self.folder.join(job).join(format!("worker-{worker}.log"))
    }

    /// Opens a worker's log for appending.
    pub fn open(&self, job: &str, worker: usize) -> io::Result<File> {
        fs::create_dir_all(self.folder.join(job))?;
        File::options().create(true).append(true).open(self.path(job, worker))
    }

    /// Adds a line of the supervisor's own.
    pub(crate) fn note(&self, job: &str, worker: usize, text: &str) {
        let mut line = format!("supervisor: {text}");
        // The worker takes the form of its own lines from the same variable.
        if std::env::var(super::FORMAT_VARIABLE).is_ok_and(|form| form == "json") {
            let timestamp = jiff::Timestamp::now();
            line =
                serde_json::json!({"timestamp": timestamp, "level": "INFO", "message": line, "job": job}).to_string();
        }
        let _ = self.open(job, worker).and_then(|mut log| log.write_all(format!("{line}\n").as_bytes()));
    }

    /// Turns a worker's file over, if it has outgrown the limit.
    pub fn bound(&self, job: &str, worker: usize) -> io::Result<()> {
        let path = self.path(job, worker);
        let length = fs::metadata(&path)?.len();
        if length <= self.file_bytes_max {
            return Ok(());
        }
        let _turning = self.turning.lock();
        let (older, partial) = (older(&path), path.with_extension("partial"));
        let mut file = File::options().read(true).write(true).open(&path)?;
        file.seek(SeekFrom::Start(length - self.file_bytes_max))?;
        let mut copy = File::create(&partial)?;
        // On a full disk it is all the more important to empty the file.
        let _ = io::copy(&mut (&file).take(2 * self.file_bytes_max), &mut copy);
        let end = older.as_ref().map_or(0, |older| older.1) + file.stream_position()?.max(length);
        file.set_len(0)?;
        older.map_or(Ok(()), |older| fs::remove_file(older.0))?;
        fs::rename(partial, path.with_extension(format!("log.{end}")))
    }

    /// Reads from a place that an earlier read gave, or as near to it as the log still goes, or else the last lines.
    pub fn read(&self, job: &str, worker: usize, from: Option<u64>) -> io::Result<LogText> {
        let _turning = self.turning.lock();
        let newer = self.path(job, worker);
        let length = |path: &Path| fs::metadata(path).map_or(0, |metadata| metadata.len());
        let (older, middle) = older(&newer).unwrap_or_default();
        let (start, end) = (middle.saturating_sub(length(&older)), middle + length(&newer));
        let at = match from {
            // The place is in the log of another host, from which the worker has moved.
            Some(from) if from > end => start,
            Some(from) => from.max(start),
            None => end.saturating_sub(TAIL_BYTES).max(start),
        };
        let mut bytes = Vec::new();
        for (path, start, end) in [(&older, start, middle), (&newer, middle, end)] {
            let (at, room) = (at + bytes.len() as u64, PIECE_BYTES - bytes.len() as u64);
            if (start..end).contains(&at) {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(at - start))?;
                file.take(room).read_to_end(&mut bytes)?;
            }
        }
        let is_newline = |&byte: &u8| byte == b'\n';
        let unbroken = if bytes.len() as u64 == PIECE_BYTES { bytes.len() } else { 0 };
        let last = bytes.iter().rposition(is_newline).map_or(unbroken, |newline| newline + 1);
        let starts_within_a_line = at > 0 && from != Some(at);
        let first = bytes.iter().position(is_newline).filter(|_| starts_within_a_line).map_or(0, |newline| newline + 1);
        Ok(LogText { text: String::from_utf8_lossy(&bytes[first..last]).into(), next: at + last as u64 })
    }

    /// Removes the old logs of jobs that are not here.
    pub(crate) fn sweep(&self, is_here: impl Fn(&str) -> bool) {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        for job in entries(&self.folder).filter(|job| !is_here(&job.file_name().to_string_lossy())) {
            let age = |file: fs::DirEntry| file.metadata().ok()?.modified().ok()?.elapsed().ok();
            if entries(&job.path()).all(|file| age(file).is_some_and(|age| age > KEPT_TIME)) {
                let _ = fs::remove_dir_all(job.path());
            }
        }
    }
}

/// The file that a log goes on from, and the place at which that ends.
fn older(newer: &Path) -> Option<(PathBuf, u64)> {
    let files = fs::read_dir(newer.parent()?).ok()?.flatten().map(|file| file.path());
    let ours = files.filter(|path| path.file_stem() == newer.file_name());
    ours.filter_map(|path| path.extension()?.to_str()?.parse().ok().map(|end| (path, end))).max_by_key(|file| file.1)
}
