//! Reads the file that describes a job, and the values that the user gives its variables.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use downpour_engine::Error;

use super::failure::Failure;

/// Keeps a data file that was named by mistake out of memory.
const SCRIPT_BYTES_MAX: usize = 16 << 20;

#[derive(clap::Args, Clone, Default)]
pub struct Variables {
    /// Give ${NAME} in the job's file this value; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub values: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Reads a script's file.
pub fn read(path: &Path) -> Result<String, Failure> {
    let name = path.display().to_string();
    read_from(&name, File::open(path).map_err(|error| unreadable(&name, error))?)
}

/// Reads a script in UTF-8, or in UTF-16 with a byte-order mark. `name` is for messages.
pub fn read_from(name: &str, reader: impl Read) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    reader.take(SCRIPT_BYTES_MAX as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(name, error))?;
    if bytes.len() > SCRIPT_BYTES_MAX {
        return Err(unreadable(name, format!("it is larger than {} MiB", SCRIPT_BYTES_MAX >> 20)));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes[2..].as_chunks::<2>();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| odd.is_empty()).ok_or_else(|| unreadable(name, "it starts as UTF-16 but is damaged"))
    };
    match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
            let error = Error::new(format!("{name}:{line}: the script is not UTF-8 text"));
            Failure::Usage(error.hint("save it as UTF-8; if it is in GBK, `iconv -f GBK -t UTF-8` converts it"))
        }),
    }
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::Usage(Error::new(format!("cannot read the script {name}: {cause}")))
}
