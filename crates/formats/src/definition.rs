//! Reads the files that describe a job: scripts, Flux files, schemas and properties.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Keeps a data file or a device that was named by mistake out of memory.
pub const DEFINITION_BYTES_MAX: usize = 16 << 20;

/// All of it, unless that is more than [`DEFINITION_BYTES_MAX`].
pub fn read_definition(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(DEFINITION_BYTES_MAX as u64 + 1).read_to_end(&mut bytes)? > DEFINITION_BYTES_MAX {
        return Err(io::Error::other(format!("it is larger than {} MiB", DEFINITION_BYTES_MAX >> 20)));
    }
    Ok(bytes)
}

/// As [`read_definition`], for a file of UTF-8.
pub fn read_definition_text(path: impl AsRef<Path>) -> io::Result<String> {
    String::from_utf8(read_definition(File::open(path)?)?).map_err(|_| io::Error::other("it is not UTF-8 text"))
}
