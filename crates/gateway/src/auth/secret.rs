//! Makes tokens. They are too random to be guessed, so a plain hash is all that need be kept of one.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use downpour_cluster::model::random_hex;
use downpour_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Lets people and scanners tell a token from other text.
pub const PREFIX: &str = "dp_";
/// For a token that the operator has written.
const LENGTH_MIN: usize = 16;

/// The SHA-256 of a secret, in hexadecimal. The time that comparing two takes tells nothing of the secrets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub(super) String);

impl Digest {
    /// Hashes a secret.
    pub fn of(secret: &str) -> Self {
        Self(hex::encode(Sha256::digest(secret)))
    }
}

pub fn new_secret() -> String {
    format!("{PREFIX}{}", random_hex(24))
}

/// The token in a file. If there is no such file, it is made with a new token, readable by this user alone.
pub fn read_or_make_token(path: &Path) -> Result<String> {
    let unusable =
        |why: &dyn ToString| Error::new(format!("cannot use the token file {}: {}", path.display(), why.to_string()));
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => make(path).and_then(|()| fs::read_to_string(path)),
        read => read,
    };
    let token = text.map_err(|error| unusable(&error))?.trim().to_owned();
    if token.len() < LENGTH_MIN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let why = format!("it must hold one word of {LENGTH_MIN} or more ASCII characters");
        return Err(unusable(&why).hint("remove the file to get a new token"));
    }
    Ok(token)
}

/// Of several processes that start at once, the first one's token stays.
fn make(path: &Path) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(new_secret().as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}
