//! Runs bytes through a SerDe and shows the outcome as text.

use std::sync::Arc;

use downpour_formats::{
    Chunk, Column, Decoded, Decoder, Format, Properties, PropertyError, TextWriter, Type, Zone, serde,
};

pub fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Columns from `"id INT, price DECIMAL(6,2)"`.
fn columns(declared: &str) -> Vec<Column> {
    use Type::*;
    let fixed = [(6, 2), (38, 20)].map(|(precision, scale)| Decimal { precision, scale });
    let types = [Boolean, Int, Long, Float, Double, fixed[0], fixed[1], AnyDecimal, String, Date, Time, Timestamp];
    let column = |declared: &str| {
        let (name, ty) = declared.split_once(' ').unwrap();
        Column::new(name, types.into_iter().find(|known| known.to_string().replace(' ', "") == ty).unwrap())
    };
    declared.split(", ").map(column).collect()
}

pub struct Stream {
    pub format: Arc<dyn Format>,
    pub columns: Vec<Column>,
}

pub fn try_stream(name: &str, declared: &str, properties: &[(&str, &str)]) -> Result<Stream, PropertyError> {
    let columns = columns(declared);
    let format = serde(name, &columns, Properties::new(name, pairs(properties), vec![]), &Zone::default())?;
    Ok(Stream { format, columns })
}

pub fn stream(name: &str, declared: &str, properties: &[(&str, &str)]) -> Stream {
    try_stream(name, declared, properties).unwrap()
}

/// What became of one record. Lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub line: u64,
    pub bytes: Vec<u8>,
    /// The values joined by `|`, with `∅` for NULL, or why the record is bad.
    pub row: Result<String, String>,
}

/// The outcomes of a partition so far, and its lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub outcomes: Vec<Outcome>,
    pub lines: u64,
}

impl Stream {
    pub fn decoder(&self) -> Box<dyn Decoder> {
        self.format.decoder(&Vec::from_iter(0..self.columns.len()))
    }

    pub fn decode(&self, input: impl AsRef<[u8]>) -> Decoded {
        let mut splitter = self.format.splitter();
        splitter.push(input.as_ref());
        self.decoder().decode(&splitter.finish().unwrap_or_default())
    }

    pub fn log(&self, decoder: &mut dyn Decoder, chunk: Option<Chunk>, log: &mut Log) {
        let Some(chunk) = chunk else { return };
        let decoded = decoder.decode(&chunk);
        for (array, column) in decoded.columns.iter().zip(&self.columns) {
            assert_eq!((array.len(), array.data_type()), (decoded.rows, &column.ty.arrow()));
        }
        let mut bad = decoded.bad.iter().peekable();
        for row in 0..=decoded.rows {
            while let Some(bad) = bad.next_if(|bad| bad.rows_before == row) {
                let (line, bytes) = (log.lines + bad.line + 1, bad.bytes.to_vec());
                log.outcomes.push(Outcome { line, bytes, row: Err(bad.reason.clone()) });
            }
            if row < decoded.rows {
                let (line, bytes) = decoded.origins.locate(row);
                let row = Ok(self.show(&decoded, row));
                log.outcomes.push(Outcome { line: log.lines + line + 1, bytes: bytes.to_vec(), row });
            }
        }
        assert!(bad.next().is_none());
        log.lines += decoded.lines;
    }

    fn show(&self, decoded: &Decoded, row: usize) -> String {
        let values = decoded.columns.iter().zip(&self.columns).map(|(array, column)| {
            let mut text = Vec::new();
            TextWriter::new(array, column.ty, &Zone::default()).write(row, &mut text);
            if array.is_null(row) { "∅".to_owned() } else { String::from_utf8(text).unwrap() }
        });
        values.collect::<Vec<_>>().join("|")
    }

    /// Reads input that arrives in pieces of the lengths that `piece` gives.
    pub fn read_in_pieces(&self, mut input: &[u8], mut piece: impl FnMut() -> usize) -> Log {
        let (mut splitter, mut decoder, mut log) = (self.format.splitter(), self.decoder(), Log::default());
        let length = input.len() as u64;
        while splitter.read_from(&mut input, piece()).unwrap() > 0 {
            self.log(&mut *decoder, splitter.take(), &mut log);
        }
        self.log(&mut *decoder, splitter.finish(), &mut log);
        assert_eq!((splitter.position().offset, splitter.pending()), (length, 0));
        log
    }

    /// Each row, or the line and reason of each bad record. The same must come of reading byte by byte.
    #[track_caller]
    pub fn read(&self, input: impl AsRef<[u8]>) -> Vec<String> {
        let input = input.as_ref();
        let log = self.read_in_pieces(input, || input.len() + 1);
        assert_eq!(log, self.read_in_pieces(input, || 1));
        let show = |outcome: Outcome| outcome.row.unwrap_or_else(|reason| format!("line {}: {reason}", outcome.line));
        log.outcomes.into_iter().map(show).collect()
    }

    pub fn write(&self, decoded: &Decoded) -> (Vec<u8>, Vec<(usize, String)>) {
        let (mut out, mut ends) = (Vec::new(), Vec::new());
        let refused = self.format.encoder().encode(&decoded.columns, decoded.rows, &mut out, &mut ends);
        assert_eq!((ends.len(), ends.last().map_or(0, |&end| end as usize)), (decoded.rows, out.len()));
        (out, refused)
    }
}
