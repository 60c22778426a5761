//! Typed columns from rows of loose JSON values, such as the tuples of a topology.

use arrow_array::ArrayRef;

use crate::{Column, Decoder, Properties, PropertyError, Splitter, Zone, serde};

/// Reads each value as JsonSerDe would read it for its column.
pub struct JsonRows {
    keys: Vec<String>,
    decoder: Box<dyn Decoder>,
    splitter: Splitter,
    line: Vec<u8>,
}

/// What became of the rows pushed, which are numbered from 0.
#[derive(Default)]
pub struct TypedRows {
    /// Batches of columns, each with the numbers of its rows.
    pub good: Vec<(Vec<ArrayRef>, Vec<usize>)>,
    /// The rows that do not fit, and why.
    pub bad: Vec<(usize, String)>,
}

impl JsonRows {
    /// Times without an offset are in `zone`.
    pub fn new(columns: &[Column], zone: &Zone) -> Result<Self, PropertyError> {
        // JsonSerDe reads more into a name with a dot, and ignores case.
        let is_plain = |letter: char| letter == '_' || letter.is_alphanumeric() && !letter.is_uppercase();
        let key = |(index, column): (usize, &Column)| match column.name.chars().all(is_plain) {
            true => column.name.clone(),
            false => format!("{} #{}", column.name.replace(|it: char| !it.is_alphanumeric(), "_"), index + 1),
        };
        let keys: Vec<String> = columns.iter().enumerate().map(key).collect();
        let columns: Vec<_> = keys.iter().zip(columns).map(|(key, column)| Column::new(key, column.ty)).collect();
        let format = serde("JsonSerDe", &columns, Properties::new("JsonSerDe", vec![], vec![]), zone)?;
        let decoder = format.decoder(&Vec::from_iter(0..keys.len()));
        Ok(Self { keys, splitter: format.splitter(), decoder, line: Vec::new() })
    }

    /// Adds a row. `write` appends the JSON of the column with the given index, with no line break.
    pub fn push(&mut self, mut write: impl FnMut(usize, &mut Vec<u8>)) {
        self.line.clear();
        for (index, key) in self.keys.iter().enumerate() {
            self.line.extend_from_slice(if index == 0 { b"{\"" } else { b",\"" });
            self.line.extend_from_slice(key.as_bytes());
            self.line.extend_from_slice(b"\":");
            write(index, &mut self.line);
        }
        self.line.extend_from_slice(b"}\n");
        self.splitter.push(&self.line);
    }

    /// Converts the rows that have been pushed since the last call.
    pub fn take(&mut self) -> TypedRows {
        let (mut typed, mut first) = (TypedRows::default(), 0);
        while let Some(chunk) = self.splitter.take() {
            let decoded = self.decoder.decode(&chunk);
            let is_good = |&line: &u64| decoded.bad.binary_search_by_key(&line, |bad| bad.line).is_err();
            let rows = (0..decoded.lines).filter(is_good).map(|line| first + line as usize).collect();
            typed.good.push((decoded.columns, rows));
            typed.bad.extend(decoded.bad.into_iter().map(|bad| (first + bad.line as usize, bad.reason)));
            first += decoded.lines as usize;
        }
        typed
    }
}
