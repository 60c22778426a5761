//! Dead letters for people: listed, filtered, exported, and fed back in.

mod routes;
mod sheet;

use downpour_engine::dead_letter::{Entry, Kind};
pub(super) use routes::routes;
use serde::{Deserialize, Serialize};
pub use sheet::{Corrected, Export, read_corrections};

/// A dead letter as it is listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    /// Names it in a correction.
    pub id: String,
    /// Late or bad.
    pub kind: Kind,
    /// The input, query or output that set it aside.
    pub by: String,
    /// Where it was read, unless a query made it.
    pub partition: Option<String>,
    /// Its line or offset there.
    pub line: Option<u64>,
    /// What was wrong.
    pub reason: String,
    /// The record as text.
    pub record: String,
    /// The exact bytes, where `record` cannot give them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_hex: Option<String>,
    /// Whether a correction of it has entered the job.
    pub fed_back: bool,
}

impl From<Entry> for Letter {
    fn from(Entry { id, fed_back, letter }: Entry) -> Self {
        let (partition, line) = letter.origin.unzip();
        let hex = |_| hex::encode(&letter.record);
        let (record, record_hex) =
            (String::from_utf8_lossy(&letter.record), str::from_utf8(&letter.record).err().map(hex));
        let (kind, by, reason) = (letter.kind, letter.by, letter.reason);
        Self { id, kind, by, partition, line, reason, record: record.into(), record_hex, fed_back }
    }
}

impl Letter {
    /// `late` or `bad`.
    pub fn kind_name(&self) -> &'static str {
        if self.kind == Kind::Late { "late" } else { "bad" }
    }

    /// The record's exact bytes.
    pub fn bytes(&self) -> Vec<u8> {
        self.record_hex
            .as_ref()
            .and_then(|digits| hex::decode(digits).ok())
            .unwrap_or_else(|| self.record.clone().into_bytes())
    }
}

/// Which dead letters are wanted: those that meet all of its conditions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Only the late, or only the bad.
    pub kind: Option<Kind>,
    /// Only those that this input, query or output set aside.
    pub by: Option<String>,
    /// Only those with this text in their record, reason or partition, in any case.
    pub contains: Option<String>,
    /// Only those that have not been fed back.
    pub pending: bool,
}

impl Filter {
    /// Whether it wants this one.
    pub fn admits(&self, letter: &Letter) -> bool {
        let has = |text: &String| {
            let mut places = [&letter.record, &letter.reason].into_iter().chain(&letter.partition);
            places.any(|place| place.to_lowercase().contains(&text.to_lowercase()))
        };
        // CQL names the kind of stream first, as in "input orders".
        let names = [&*letter.by, letter.by.split_once(' ').map_or("", |(_, name)| name)];
        self.kind.is_none_or(|kind| kind == letter.kind)
            && self.by.as_ref().is_none_or(|by| by.is_empty() || names.iter().any(|name| by.eq_ignore_ascii_case(name)))
            && self.contains.as_ref().is_none_or(has)
            && !(self.pending && letter.fed_back)
    }
}

/// Some dead letters, newest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// It may have none even though `next` is set, if the search took long.
    pub letters: Vec<Letter>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}
