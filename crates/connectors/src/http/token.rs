//! The secret that a sender must show.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use downpour_engine::{Error, Result};
use downpour_formats::{Properties, PropertyError};
use subtle::ConstantTimeEq;

const DEFAULT_FILE: &str = ".downpour/http-token";
const CHARACTERS_MIN: usize = 16;

pub enum TokenSource {
    Given(Token),
    /// Made if it is missing.
    File(PathBuf),
}

#[derive(Clone)]
pub struct Token(String);

impl Token {
    fn new(text: &str) -> Result<Self, String> {
        let is_fit = text.len() >= CHARACTERS_MIN && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_fit
            .then(|| Self(text.into()))
            .ok_or(format!("must have {CHARACTERS_MIN} or more ASCII characters, and no blank"))
    }

    /// Takes the value of the header `Authorization`.
    pub fn admits(&self, authorization: &[u8]) -> bool {
        authorization.split_at_checked("Bearer ".len()).is_some_and(|(scheme, shown)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && shown.trim_ascii().ct_eq(self.0.as_bytes()).into()
        })
    }
}

impl TokenSource {
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        match (properties.text("token"), properties.text("tokenFile")) {
            (Some(_), Some(_)) => Err(properties.invalid("tokenFile", "cannot be given together with \"token\"")),
            (Some(text), None) => {
                Token::new(&text).map(Self::Given).map_err(|fault| properties.invalid("token", fault))
            }
            (None, file) => Ok(Self::File(crate::origin::resolve(file.as_deref().unwrap_or(DEFAULT_FILE)).into())),
        }
    }

    pub fn load(&self) -> Result<Token> {
        let path = match self {
            Self::Given(token) => return Ok(token.clone()),
            Self::File(path) => path,
        };
        let made = if path.exists() { Ok(()) } else { make(path) };
        let text = (made.and_then(|()| fs::read_to_string(path)))
            .map_err(|error| Error::new(format!("cannot use the token file {}: {error}", path.display())))?;
        Token::new(text.trim()).map_err(|fault| {
            Error::new(format!("the token in {} {fault}", path.display()))
                .hint("remove the file to have a new one made")
        })
    }
}

/// The file appears whole, and only its owner can read it.
fn make(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(random.map(|byte| format!("{byte:02x}")).concat().as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(&path) {
        // Another job has made one meanwhile.
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
