//! Finds case folders and reads what each expects.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use downpour_cql_syntax::{TokenKind, tokenize};
use downpour_engine::metrics::Ledger;

pub const SCRIPT: &str = "query.cql";
pub const EXPECTED: &str = "expected.txt";
pub const EXPECTED_ERROR: &str = "expected-error.txt";

type Figure = fn(&Ledger) -> u64;

const FIGURES: [(&str, Figure); 5] = [
    ("read", |ledger| ledger.read),
    ("filtered", |ledger| ledger.filtered),
    ("late", |ledger| ledger.late),
    ("bad", |ledger| ledger.bad),
    ("written", |ledger| ledger.written),
];

pub enum Expected {
    Rows(Vec<u8>),
    /// Each line is a piece of the message.
    Error(String),
}

/// One figure of the ledger, and what it must be.
pub struct Count {
    pub name: &'static str,
    pub figure: Figure,
    pub expected: u64,
}

pub struct Case {
    pub script: String,
    pub expected: Expected,
    pub is_ordered: bool,
    pub variables: Vec<(String, String)>,
    pub counts: Vec<Count>,
    /// Asked of the views once the input has ended.
    pub queries: Vec<String>,
    /// Pieces of what the job must say on standard error.
    pub messages: Vec<String>,
}

/// The case folders at or under `path`, sorted.
pub fn find(path: &Path) -> Result<Vec<PathBuf>, String> {
    if [SCRIPT, EXPECTED, EXPECTED_ERROR].iter().any(|name| path.join(name).exists()) {
        return Ok(vec![path.into()]);
    }
    let unreadable = |error| format!("cannot list the folder {}: {error}", path.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(path).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        // A link may be a case, but is not searched: it could lead back here.
        let is_folder = entry.file_type().map_err(unreadable)?.is_dir() || entry.path().join(SCRIPT).exists();
        if is_folder && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            found.extend(find(&entry.path())?);
        }
    }
    found.sort();
    Ok(found)
}

fn read_if_present(name: &str) -> Result<Option<Vec<u8>>, String> {
    match fs::read(name) {
        Ok(bytes) => Ok(Some(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {name}: {error}")),
    }
}

impl Case {
    /// Reads what the case in the working directory expects of `script`.
    pub fn read(script: String) -> Result<Self, String> {
        let expected = match (read_if_present(EXPECTED)?, read_if_present(EXPECTED_ERROR)?) {
            (Some(rows), None) => Expected::Rows(rows),
            (None, Some(text)) if text.trim_ascii().is_empty() => {
                return Err(format!("{EXPECTED_ERROR} is empty\nhint: write the words that the message must have"));
            }
            (None, Some(text)) => Expected::Error(String::from_utf8_lossy(&text).into_owned()),
            _ => return Err(format!("a case needs either {EXPECTED} or {EXPECTED_ERROR}")),
        };
        let (variables, counts, queries, messages) = Default::default();
        let mut case = Self { script: String::new(), expected, is_ordered: true, variables, counts, queries, messages };
        for token in tokenize(&script).into_iter().take_while(|token| token.kind == TokenKind::Comment) {
            let comment = &script[token.span.start..token.span.end];
            if let Some((word, value)) = comment.strip_prefix("--").and_then(|rest| rest.split_once(':')) {
                case.direct(&word.trim().to_lowercase(), value.trim())
                    .map_err(|form| format!("{SCRIPT}: cannot read \"{comment}\"\nhint: write {form}"))?;
            }
        }
        Ok(Self { script, ..case })
    }

    /// Takes a `-- word: value` line. The error is the form that it should have had.
    fn direct(&mut self, word: &str, value: &str) -> Result<(), &'static str> {
        match word {
            "order" if value.eq_ignore_ascii_case("exact") => self.is_ordered = true,
            "order" if value.eq_ignore_ascii_case("any") => self.is_ordered = false,
            "order" => return Err("\"-- order: exact\" or \"-- order: any\""),
            "set" => {
                let (name, value) = value.split_once('=').ok_or("\"-- set: NAME=VALUE\"")?;
                self.variables.push((name.into(), value.into()));
            }
            "ledger" => {
                for pair in value.split(',') {
                    let form = "figures as in \"-- ledger: read 9, filtered 0, late 1, bad 2, written 6\"";
                    self.counts.push(Count::parse(pair).ok_or(form)?);
                }
            }
            "query" => self.queries.push(value.into()),
            "message" => self.messages.push(value.into()),
            _ => {}
        }
        Ok(())
    }
}

impl Count {
    fn parse(text: &str) -> Option<Self> {
        let (word, number) = text.trim().split_once(' ')?;
        let (name, figure) = FIGURES.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name))?;
        Some(Self { name, figure, expected: number.trim().parse().ok()? })
    }
}
