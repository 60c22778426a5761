//! A file that is being written.
//!
//! Text only grows. Parquet can be read only once it is finished, so each checkpoint finishes a *segment*, a whole
//! Parquet file. Between two segments lie eight bytes that say where the earlier starts, and closing merges them all.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use downpour_engine::Result;
use downpour_formats::{ContainerWriter, Format, merge_parquet};

use super::prepared::{Form, Staged};
use super::shelf::{Save, Shelf};
use crate::remote::EarlyUpload;

const BUFFER_BYTES: usize = 64 << 10;
/// The disk is given a local file in steps of this size, so that it works while the job does.
const WRITE_BACK_BYTES: u64 = 4 << 20;
const LINK_BYTES: u64 = 8;

pub(super) struct OpenFile {
    name: String,
    format: Arc<dyn Format>,
    out: BufWriter<File>,
    /// The bytes given to `out`, which leaves out those of the segment being written.
    written: u64,
    /// How many of them a checkpoint holds.
    saved: u64,
    /// How many the disk has been asked to take. `None` for a temporary copy, which need never reach it.
    written_back: Option<u64>,
    segment: Option<Box<dyn ContainerWriter>>,
    last_segment: Option<u64>,
    /// It gets the same bytes as `out`.
    early: Option<EarlyUpload>,
    pub opened_at: Instant,
    /// Says which file has been idle the longest.
    pub last_write: u64,
}

impl OpenFile {
    /// `may_upload_early` is for a file that will not be a log, and of which there are few at once.
    pub fn new(name: String, shelf: &Shelf, format: &Arc<dyn Format>, may_upload_early: bool) -> Result<Self> {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, shelf.create(&name)?);
        let preamble = format.preamble().unwrap_or_default();
        out.write_all(&preamble).map_err(|error| shelf.write_failed(&error))?;
        let mut early = shelf.early_upload(&name).filter(|_| may_upload_early && format.container().is_none());
        early.iter_mut().for_each(|early| early.write(&preamble));
        Ok(Self {
            early,
            name,
            format: Arc::clone(format),
            out,
            written: preamble.len() as u64,
            saved: 0,
            written_back: shelf.is_local().then_some(0),
            segment: None,
            last_segment: None,
            opened_at: Instant::now(),
            last_write: 0,
        })
    }

    pub fn length(&self) -> u64 {
        self.written + self.segment.as_ref().map_or(0, |segment| segment.length())
    }

    pub fn held_bytes(&self) -> usize {
        self.segment.as_ref().map_or(0, |segment| segment.held_bytes())
    }

    pub fn release(&mut self) -> io::Result<()> {
        self.segment.as_mut().map_or(Ok(()), |segment| segment.release())
    }

    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        // An upload has moved the position.
        if self.saved > 0 && self.saved == self.written && self.segment.is_none() {
            self.out.seek(SeekFrom::Start(self.written))?;
        }
        let Some(container) = self.format.container() else {
            self.written += records.len() as u64;
            self.early.iter_mut().for_each(|early| early.write(records));
            self.out.write_all(records)?;
            self.write_back();
            return Ok(());
        };
        let segment = match &mut self.segment {
            Some(segment) => segment,
            None => {
                if let Some(start) = self.last_segment {
                    self.out.get_mut().write_all(&start.to_le_bytes())?;
                    self.written += LINK_BYTES;
                }
                self.last_segment = Some(self.written);
                self.segment.insert(container.writer(self.out.get_ref().try_clone()?)?)
            }
        };
        segment.write(records)
    }

    fn write_back(&mut self) {
        let end = (self.written - self.out.buffer().len() as u64) / WRITE_BACK_BYTES * WRITE_BACK_BYTES;
        if let Some(start) = self.written_back.as_mut().filter(|start| **start < end) {
            start_writing(self.out.get_ref(), std::mem::replace(start, end)..end);
        }
    }

    fn flush(&mut self) -> io::Result<File> {
        if let Some(segment) = self.segment.take() {
            segment.finish()?;
            self.written = self.out.stream_position()?;
        }
        self.out.flush()?;
        self.out.get_ref().try_clone()
    }

    /// What must be saved for a checkpoint to hold all of it, if anything.
    pub fn cut(&mut self) -> io::Result<Option<Save>> {
        let file = self.flush()?;
        let range = std::mem::replace(&mut self.saved, self.written)..self.written;
        Ok((!range.is_empty()).then(|| Save { name: self.name.clone(), file, range, is_log: true }))
    }

    pub fn as_log(&self, folder: &str) -> Staged {
        let form = Form::Log { length: self.saved, last_segment: self.last_segment };
        Staged { name: self.name.clone(), published: folder.into(), form }
    }

    /// Returns whether the whole file has been saved by that. Nothing may be written afterwards.
    pub fn finish_early_upload(&mut self) -> bool {
        self.early.take().is_some_and(EarlyUpload::finish)
    }

    /// Returns the whole file, and the name of its log if a checkpoint may hold that. `stage` gives a new name.
    pub fn close(mut self, shelf: &Shelf, stage: impl FnOnce() -> String) -> Result<(Save, Option<String>)> {
        let file = self.flush().map_err(|error| shelf.write_failed(&error))?;
        let log = (self.saved > 0).then(|| self.name.clone());
        let save = match self.last_segment {
            Some(1..) => finish_log(&file, self.written, self.last_segment, shelf, stage())?,
            _ => Save { name: self.name, file, range: 0..self.written, is_log: false },
        };
        Ok((save, log))
    }
}

/// Only a hint, which waits for nothing. The sync that follows reports any failure.
#[cfg(target_os = "linux")]
fn start_writing(file: &File, bytes: Range<u64>) {
    let (descriptor, length) = (std::os::fd::AsRawFd::as_raw_fd(file), bytes.end - bytes.start);
    // SAFETY: the descriptor is open, and no memory is passed.
    unsafe { libc::sync_file_range(descriptor, bytes.start as _, length as _, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writing(_: &File, _: Range<u64>) {}

/// Makes a whole file, staged as `name`, of the first `length` bytes of a log.
pub(super) fn finish_log(
    log: &File,
    length: u64,
    last_segment: Option<u64>,
    shelf: &Shelf,
    name: String,
) -> Result<Save> {
    let mut file = shelf.create(&name)?;
    let written = copy_log(log, length, last_segment.unwrap_or(0), &file).and_then(|()| file.stream_position());
    Ok(Save { name, file, range: 0..written.map_err(|error| shelf.write_failed(&error))?, is_log: false })
}

fn copy_log(mut log: &File, length: u64, last_segment: u64, mut whole: &File) -> io::Result<()> {
    let damaged = || io::Error::new(ErrorKind::InvalidData, "a hidden file that a checkpoint holds is damaged");
    if log.metadata()?.len() < length {
        return Err(damaged());
    }
    if last_segment == 0 {
        log.rewind()?;
        return io::copy(&mut log.take(length), &mut whole).map(drop);
    }
    let (mut segments, mut segment) = (Vec::new(), last_segment..length);
    while let Some(end) = segment.start.checked_sub(LINK_BYTES) {
        let mut link = [0; LINK_BYTES as usize];
        log.seek(SeekFrom::Start(end))?;
        log.read_exact(&mut link)?;
        segments.push(std::mem::replace(&mut segment, u64::from_le_bytes(link)..end));
        if segment.is_empty() {
            return Err(damaged());
        }
    }
    segments.push(segment);
    segments.reverse();
    merge_parquet(log, &segments, whole)
}
