//! The `.tar.gz` itself. It holds files and folders and no links, so no entry can lead another out of the folder.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path};

use downpour_engine::Error;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use crate::error::{ControlError, Result};

/// The largest artifact.
pub const PACKED_BYTES_MAX: u64 = 1 << 30;
/// The most that its files may hold.
pub const UNPACKED_BYTES_MAX: u64 = 4 << 30;
/// The most files and folders in it.
pub const ENTRIES_MAX: usize = 100_000;
const DEPTH_MAX: usize = 64;
/// The most that may precede a file. The reader keeps long names and attributes in memory.
const HEADER_BYTES_MAX: u64 = 64 << 10;

/// Writes an artifact. Each pair is a path within it and a file or a folder on this machine, whose links are followed.
/// An empty path puts a folder's contents at the top. The same files always give the same bytes.
pub fn pack<W: Write>(
    files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<Path>)>,
    output: W,
) -> Result<W, Error> {
    let mut builder = Builder::new(GzEncoder::new(output, Compression::fast()));
    let mut entries = 0;
    for (name, path) in files {
        add(&mut builder, name.as_ref(), path.as_ref(), &mut entries)?;
    }
    let output = builder.into_inner().and_then(GzEncoder::finish);
    output.map_err(|error| Error::new(format!("cannot write the job's archive: {error}")))
}

fn add(builder: &mut Builder<impl Write>, name: &Path, path: &Path, entries: &mut usize) -> Result<(), Error> {
    let failed = |error: io::Error| Error::new(format!("cannot pack {}: {error}", path.display()));
    *entries += 1;
    if *entries > ENTRIES_MAX || name.components().count() > DEPTH_MAX {
        let why = format!("a job may have at most {ENTRIES_MAX} files, at most {DEPTH_MAX} folders deep");
        return Err(failed(io::Error::other(why)));
    }
    let metadata = fs::metadata(path).map_err(failed)?;
    if metadata.is_file() {
        let mut header = header(EntryType::Regular, metadata.len(), is_executable(&metadata));
        let file = File::open(path).map_err(failed)?.take(metadata.len());
        return builder.append_data(&mut header, name, file).map_err(failed);
    }
    if !metadata.is_dir() {
        return Err(failed(io::Error::other("it is neither a file nor a folder")));
    }
    if !name.as_os_str().is_empty() {
        builder.append_data(&mut header(EntryType::Directory, 0, true), name, io::empty()).map_err(failed)?;
    }
    let children = fs::read_dir(path).and_then(|folder| folder.map(|child| Ok(child?.file_name())).collect());
    let mut children: Vec<_> = children.map_err(failed)?;
    children.sort();
    children.iter().try_for_each(|child| add(builder, &name.join(child), &path.join(child), entries))
}

fn header(kind: EntryType, size: u64, is_executable: bool) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(if is_executable { 0o755 } else { 0o644 });
    header
}

#[cfg(unix)]
fn is_executable(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o111 != 0
}

#[cfg(not(unix))]
fn is_executable(_: &fs::Metadata) -> bool {
    true
}

/// Whether a path, joined to a folder without links, stays in it.
pub(crate) fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Gives only as many bytes as it has last been allowed.
struct Rationed<'a, R> {
    inner: R,
    allowed: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let allowed = self.allowed.get();
        if allowed == 0 && !buffer.is_empty() {
            return Err(io::Error::other("an entry's name or attributes are too long"));
        }
        let read = (&mut self.inner).take(allowed).read(buffer)?;
        self.allowed.set(allowed - read as u64);
        Ok(read)
    }
}

/// Unpacks an artifact into an empty folder, as read-only files that are durable when it returns.
pub fn unpack(packed: impl Read, folder: &Path) -> Result<()> {
    let allowed = Cell::new(HEADER_BYTES_MAX);
    let mut archive = tar::Archive::new(Rationed { inner: GzDecoder::new(packed), allowed: &allowed });
    let mut bytes = 0_u64;
    for (count, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        let name = entry.path().map_err(damaged)?.into_owned();
        bytes = bytes.saturating_add(entry.size());
        if count >= ENTRIES_MAX || bytes > UNPACKED_BYTES_MAX {
            let gibibytes = UNPACKED_BYTES_MAX >> 30;
            return Err(refused(format!("it holds more than {ENTRIES_MAX} files or {gibibytes} GiB")));
        }
        if !is_inside(&name) {
            return Err(refused(format!("{name:?} leads out of its folder")));
        }
        if name.components().count() > DEPTH_MAX {
            return Err(refused(format!("{name:?} is more than {DEPTH_MAX} folders deep")));
        }
        allowed.set(entry.size() + HEADER_BYTES_MAX);
        match entry.header().entry_type() {
            EntryType::Directory => fs::create_dir_all(folder.join(&name)).map_err(|error| unwritten(&name, error))?,
            EntryType::Regular => write_file(&mut entry, folder, &name)?,
            // `git archive` starts with one.
            EntryType::XGlobalHeader => {}
            _ => {
                let error = refused(format!("{name:?} is a link or a special file"));
                return Err(error.hint("pack the files that links point to, as `tar --dereference` does"));
            }
        }
        allowed.set(HEADER_BYTES_MAX);
    }
    Ok(())
}

fn write_file(entry: &mut tar::Entry<impl Read>, folder: &Path, name: &Path) -> Result<()> {
    let (path, failed) = (folder.join(name), |error| unwritten(name, error));
    fs::create_dir_all(path.parent().unwrap_or(folder)).map_err(failed)?;
    let mut options = File::options();
    // Jobs get hard links to these, so one that wrote to them would change them for all.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o444 | entry.header().mode().map_err(damaged)? & 0o111);
    let mut file = options.write(true).create_new(true).open(&path).map_err(failed)?;
    let (mut buffer, mut left) = ([0; 32 << 10], entry.size());
    while left > 0 {
        let length = left.min(buffer.len() as u64);
        let piece = &mut buffer[..length as usize];
        entry.read_exact(piece).map_err(damaged)?;
        file.write_all(piece).map_err(failed)?;
        left -= length;
    }
    file.sync_all().map_err(failed)
}

fn refused(why: String) -> ControlError {
    ControlError::invalid(format!("the archive is refused: {why}"))
}

fn damaged(error: io::Error) -> ControlError {
    refused(format!("it is not a whole .tar.gz ({})", error.to_string().escape_debug()))
}

fn unwritten(name: &Path, error: io::Error) -> ControlError {
    match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
            refused(format!("{name:?} collides with another of its entries"))
        }
        ErrorKind::InvalidFilename | ErrorKind::InvalidInput => refused(format!("{name:?} cannot be a file's name")),
        _ => ControlError::unavailable(format!("cannot unpack {name:?}: {error}")),
    }
}
